"""The verbs and their options. Nothing heavy is imported."""

from epitomic.tasks.entry import Entry

ENTRIES: dict[str, Entry] = {}
