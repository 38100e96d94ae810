"""The kinds of pixel: the second paper's density f. Importing one makes its name known."""

from epitomic.model.densities.base import Density, density_from_json
from epitomic.model.densities.categorical import Categorical
from epitomic.model.densities.gaussian import Gaussian
from epitomic.model.densities.poisson import Poisson

__all__ = ["Categorical", "Density", "Gaussian", "Poisson", "density_from_json"]
