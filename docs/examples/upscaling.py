"""A wall made four times finer, with another part of it as the sharp example."""

from skimage import data
from skimage.transform import downscale_local_mean, rescale

import epitomic as ep
from figures import save

truth, example = data.brick()[:128, :128], data.brick()[128:288, :192]
coarse = downscale_local_mean(truth, 4)
panels = {
    "Input, 32 x 32": coarse,
    "Bicubic": rescale(coarse, 4, order=3),
    "upscale": ep.upscale(coarse, 4, examples=example),
    "Truth": truth,
}
save("upscaling", panels)
