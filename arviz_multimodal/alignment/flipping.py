"""The aligner of `Flip`."""

import numpy as np

from arviz_multimodal.alignment._loop import Alignment
from arviz_multimodal.alignment._nearest_image import nearest_images
from arviz_multimodal.alignment.aligning import aligned_groups
from arviz_multimodal.alignment.composing import composing, sharing_roles
from arviz_multimodal.context import Context, Outputs
from arviz_multimodal.data.draws import check_finite, flatten
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Flip
from arviz_multimodal.symmetry import SIGN, Transform
from arviz_multimodal.symmetry._views import agree, side_by_side


@register(Flip, "align_flip")
@composing
def _align_flip(context: Context, role: Flip) -> Outputs:
    """Later flips of the same variables are tried too, since they still hide the match."""
    draws, action = context.draws, role.action(context.draws)
    later = [other for other in sharing_roles(context, role)[1] if other.kind == role.kind]
    actions = [action, *filter(None, (other.action(draws) for other in later))]
    names = tuple(dict.fromkeys(name for each in actions for name in each.follows))
    for name in names:
        check_finite(draws[name])
    read = {*names, *(name for each in actions for name in each.views[0].parents)}
    images = [{name: np.asarray(flatten(draws[name])) for name in read}]
    flip, (own, *others) = SIGN.generators(1), [each.mover(draws) for each in actions]
    for other, move in zip(later, others, strict=True):
        one_way, the_other = own(move(images[0], flip), flip), move(own(images[0], flip), flip)
        if not all(agree(one_way[name], the_other[name]) for name in names):
            raise ValueError(
                f"{role!r} and {other!r} give other values in the other order, so they are not "
                "separate symmetries. If they exchange components, give Components."
            )
    for move in (*others, own):
        images += [move(image, flip) for image in images]
    costs = nearest_images(np.stack([side_by_side(x, names, ()) for x in images]), context.modes)
    kept, flipped = costs.reshape(2, -1, costs.shape[1]).min(axis=1)
    is_flipped = flipped < kept
    is_flipped &= not is_flipped.all()  # if no draw has to move, none does
    sign = np.where(is_flipped, -1, 1).astype(np.int8)[:, None]
    transform = Transform.identity(len(sign), 1)._replace(sign=sign)
    least, margins = np.minimum(kept, flipped), np.abs(kept - flipped)[:, None]
    found = Alignment(transform, margins, 0 * least, least, np.zeros((0, 1)), least.mean())
    return aligned_groups(context, role, action, found, "nearest image")
