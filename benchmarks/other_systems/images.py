"""Images and surfaces."""

import numpy as np
import scipy.sparse as sp

from .catalogue import incidence, intercept, lattice, smooth_noise, system


@system
def random_walker():
    """scikit-image: random-walker segmentation of a photograph from three scribbles, for the first
    label.
    """
    from skimage.data import camera
    from skimage.segmentation import random_walker_segmentation as module

    labels = np.zeros((512, 512), int)
    labels[220:380, 60:70], labels[20:30, 40:480], labels[300:480, 450:460] = 1, 2, 3
    return intercept(module, "cg", lambda: module.random_walker(camera(), labels))


@system
def inpainting():
    """scikit-image: biharmonic inpainting of large holes and scratches in a photograph."""
    from skimage.data import retina
    from skimage.restoration import inpaint

    image = retina()[..., 1] / 255
    mask = smooth_noise(image.shape, 45, 0) > 1.25
    mask[100::200] = mask[101::200] = True
    return intercept(inpaint, "spsolve", lambda: inpaint.inpaint_biharmonic(image, mask))


@system
def alpha_matting():
    """PyMatting: closed-form matting of a photograph from a few scribbles; a 25-point stencil."""
    from pymatting import cf_laplacian, make_linear_system
    from skimage.data import chelsea

    image = chelsea() / 255
    trimap = np.full(image.shape[:2], 0.5)
    trimap[100:250, 150:160] = trimap[100:110, 150:330] = 1
    trimap[10:120, 425:440] = 0
    return make_linear_system(cf_laplacian(image), trimap)


@system
def surface_smoothing():
    """scikit-image and SciPy: a step of mean curvature flow on a porous surface from marching
    cubes.
    """
    from skimage.measure import marching_cubes

    points, faces = marching_cubes(smooth_noise((110,) * 3, 6, 0), 0.4, allow_degenerate=False)[:2]
    corners, size = points[faces].astype(float), len(points)
    ahead, behind = (np.roll(corners, shift, axis=1) - corners for shift in (-1, 1))
    areas = np.linalg.norm(np.cross(ahead, behind), axis=2) / 2
    cotangents = (ahead * behind).sum(2) / (2 * areas)
    opposite = incidence(*(np.roll(faces, shift, axis=1).ravel() for shift in (-1, 1)), size)
    mass = sp.diags(np.bincount(faces.ravel(), areas.ravel() / 3))
    return mass + 50 * opposite.T @ sp.diags(cotangents.ravel() / 2) @ opposite, mass @ points[:, 0]


@system
def optical_flow():
    """With SciPy alone: Horn and Schunck's flow between the two photographs of a stereo pair."""
    from skimage.data import stereo_motorcycle
    from skimage.transform import resize

    one, other = (resize(image.mean(2) / 255, (300, 445)) for image in stereo_motorcycle()[:2])
    slopes = sp.hstack([sp.diags(slope.ravel()) for slope in np.gradient((one + other) / 2)])
    steps = incidence(*lattice(np.arange(one.size).reshape(one.shape)), one.size)
    A = slopes.T @ slopes + 0.01 * sp.block_diag([steps.T @ steps] * 2)
    return A, slopes.T @ (one - other).ravel()
