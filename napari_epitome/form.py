"""A form for any dataclass of options, such as `LearnOptions`."""

import re
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, LineEdit
from superqt import QCollapsible

from epitomic.model.options import Option, describe
from napari_epitome.controls import Rows


class OptionForm(Rows):
    """One control for each option, in `fields` by name. The advanced ones are folded away."""

    def __init__(self, options: type) -> None:
        super().__init__()
        self._options = describe(options)
        self.fields = {option.name: _control(option) for option in self._options}
        folded = Rows()
        for option in self._options:
            (folded if option.advanced else self).add(option.label, self.fields[option.name].native)
        self.advanced = QCollapsible("Advanced")
        self.advanced.setToolTip("Options that rarely need changing.")
        self.advanced.setDuration(0)
        self.advanced.addWidget(folded)
        for part in (self.advanced, self.advanced.content()):
            part.layout().setContentsMargins(0, 0, 0, 0)
        if any(option.advanced for option in self._options):
            self.add_wide(self.advanced)

    def values(self) -> dict[str, Any]:
        """Return the keyword arguments that the form stands for."""
        return {each.name: _value(each, self.fields[each.name].value) for each in self._options}

    def reword(self, message: str) -> str:
        """Call an option that a message begins with by its label."""
        labels = {option.name: option.label for option in self._options}
        return re.sub(r"^\w+", lambda word: labels.get(word[0], word[0]), message)


def _control(option: Option) -> Any:
    if option.choices:
        return ComboBox(value=option.default, choices=option.choices, tooltip=option.help)
    if option.is_switch:
        return CheckBox(value=option.default, tooltip=option.help)
    line = LineEdit(tooltip=option.help)
    line.native.setPlaceholderText("automatic" if option.default is None else str(option.default))
    return line


def _value(option: Option, shown: Any) -> Any:
    return shown if option.choices or option.is_switch else option.parse(shown)
