import numpy as np
import pytest

from quiverflow.io.tensors import component_table, unpack

MATRIX = [[11, 12, 13], [12, 22, 23], [13, 23, 33]]


@pytest.mark.parametrize(
    ("components", "clues"),
    [
        ([11, 12, 13, 22, 23, 33], {"order": "fsl"}),
        ([11, 22, 33, 12, 13, 23], {"order": "MRtrix"}),
        ([11, 12, 22, 13, 23, 33], {"order": "dipy"}),
        ([11, 12, 22, 13, 23, 33], {"order": None, "intent": "symmetric matrix"}),
        ([11, 12, 13, 22, 23, 33], {"order": "fsl", "intent": "symmetric matrix"}),
        ([33, 22, 11, 23, 13, 12], {"order": "zz,yy,xx,zy,zx,yx"}),
        ([33, 22, 11, 23, 13, 12], {"order": None, "names": ["Dzz", "Dyy", "Dxx", "Dyz", "Dxz", "Dxy"]}),
        ([11, 12, 13, 12, 22, 23, 13, 23, 33], {"order": None}),
    ],
)
def test_each_order_gives_the_same_matrix(components, clues):
    np.testing.assert_array_equal(unpack(np.array(components), component_table(len(components), **clues)), MATRIX)


@pytest.mark.parametrize(
    ("count", "order", "message"),
    [
        (6, None, "--order fsl"),
        (3, None, "xx,xy,yy"),
        (3, "fsl", "3 components"),
        (3, "xx,xy,yx", "once"),
        (5, None, "5"),
    ],
)
def test_an_order_is_never_guessed(count, order, message):
    with pytest.raises(ValueError, match=message):
        component_table(count, order)
