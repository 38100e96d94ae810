"""The kernels of each device. Everything above them is written once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array
from epitomic.kernels.search import Matches, Searcher
from epitomic.kernels.slider import Slider
from epitomic.kernels.transfer import Reader, write


@dataclass(frozen=True)
class Backend:
    """The CPU's kernels say what each of these takes and does."""

    slider: Callable[..., Any]
    matches: Callable[..., Any]
    searcher: Callable[..., Any]
    reader: Callable[..., Any]
    write: Callable[..., tuple[Array, Array]]
    tile_doublings: int = 0  # a GPU needs more patches at once to be busy


def backend_for(device: str) -> Backend:
    if device == "cpu":
        return Backend(Slider, Matches, Searcher, Reader, write)
    if device != "cuda":
        raise InputError(f"device must be 'cpu' or 'cuda', not {device!r}.")
    from epitomic.kernels.cuda import runtime

    if not runtime.cuda.is_available():
        raise InputError(
            "No NVIDIA GPU can be used: install its driver and napari-epitome's cuda extra, "
            "or use the cpu device."
        )
    from epitomic.kernels.cuda.search import CudaMatches, CudaSearcher
    from epitomic.kernels.cuda.slider import CudaSlider
    from epitomic.kernels.cuda.transfer import CudaReader, cuda_write

    return Backend(CudaSlider, CudaMatches, CudaSearcher, CudaReader, cuda_write, tile_doublings=2)
