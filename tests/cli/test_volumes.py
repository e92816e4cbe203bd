import nibabel
import numpy as np
import pytest
import tifffile

import quiverflow as qf

AFFINE = np.array([[-0.8, 0, 0, 90], [0, 0.8, 0, -126], [0, 0, 2.5, -72], [0, 0, 0, 1]])


def scan(name, values, affine=AFFINE, intent="none"):
    image = nibabel.Nifti1Image(values, affine)
    image.header.set_intent(intent)
    image.to_filename(name)
    return image


def load(name):
    image = nibabel.load(name)
    np.testing.assert_allclose(image.affine, AFFINE, atol=1e-4)
    return np.asarray(image.dataobj)


def test_nnunet_scores_land_on_their_scan_and_use_its_spacing(run, refuse, volume):
    np.savez_compressed("case.npz", probabilities=np.moveaxis(volume, -1, 0), other=[1])
    scan("case.nii.gz", np.zeros(volume.shape[2::-1], np.int16))
    command = "refine case.npz --like case.nii.gz -o labels.nii.gz --probabilities soft.nii --preview look.png"
    assert "['probabilities', 'other']" in refuse(command)
    assert "czyx for nnU-Net" in refuse(f"{command} --key probabilities")
    assert "another order" in refuse(f"{command} --key probabilities --axes cxyz")
    run(f"{command} --key probabilities --axes czyx")
    expected = qf.refine_labels(volume, spacing=(2.5, 0.8, 0.8))
    np.testing.assert_array_equal(load("labels.nii.gz"), expected.labels.T)
    np.testing.assert_allclose(load("soft.nii"), expected.probabilities.transpose(2, 1, 0, 3), atol=1e-4)


def test_an_array_beside_a_scan_needs_its_axes_even_if_it_is_a_cube(run, refuse, volume):
    cube = volume[:, :7, :7]
    scan("scores.nii", cube)
    inside = np.arange(7) < np.full((7, 7, 1), 4)
    np.save("mask.npy", inside.T)
    assert "mask.npy: it does not say" in refuse("refine scores.nii --mask mask.npy -o out.nii")
    run("refine scores.nii --mask mask.npy --axes zyx --strength 0 -o out.nii")
    np.testing.assert_array_equal(load("out.nii"), np.where(inside, cube.argmax(-1), -1))


def test_a_mask_in_another_orientation_is_turned_and_one_elsewhere_is_refused(run, refuse, volume, rng):
    scan("scores.nii", volume)
    inside = rng.random(volume.shape[:3]) < 0.8
    turned = scan("mask.nii", inside.astype("u1")).as_reoriented(np.array([[1, -1], [2, 1], [0, -1]]))
    nibabel.MGHImage(np.asarray(turned.dataobj), turned.affine).to_filename("mask.mgz")
    run("refine scores.nii --mask mask.mgz --strength 0 -o out.nii")
    np.testing.assert_array_equal(load("out.nii") >= 0, inside)
    scan("far.nii", inside.astype("u1"), np.eye(4))
    assert "far.nii" in refuse("refine scores.nii --mask far.nii -o out.nii")


@pytest.mark.parametrize(("ending", "dtype"), [("mgz", "i4"), ("nii.gz", "f4"), ("nii", "i2")])
def test_a_label_scan_keeps_its_values_type_and_affine(run, volume, ending, dtype):
    labels = np.array([0, 41, 2035], dtype)[volume.argmax(-1)]
    (nibabel.MGHImage if ending == "mgz" else nibabel.Nifti1Image)(labels, AFFINE).to_filename(f"aseg.{ending}")
    run(f"refine aseg.{ending} --kind labels --strength 0 -o clean.{ending}")
    np.testing.assert_array_equal(load(f"clean.{ending}"), labels)
    assert load(f"clean.{ending}").dtype.name == labels.dtype.name


def test_scaled_integers_in_a_scan_are_probabilities(run, volume):
    image = nibabel.Nifti1Image(volume, AFFINE)
    image.set_data_dtype(np.uint8)
    image.to_filename("tissues.nii")
    run("refine tissues.nii --strength 0 -o labels.nii")
    np.testing.assert_array_equal(load("labels.nii"), image.from_filename("tissues.nii").get_fdata().argmax(-1))


def test_three_axes_must_be_a_volume_or_a_batch(run, refuse, volume):
    np.save("stack.npy", volume)
    assert "--axes zyxc or czyx for a volume" in refuse("refine stack.npy -o out.npy")
    assert "picture cannot hold" in refuse("refine stack.npy --axes zyxc -o out.png")
    assert len(run("refine stack.npy --batch-axis 0 -o out.npy --preview look.png")["settings"]) == len(volume)
    np.testing.assert_array_equal(np.load("out.npy")[3], qf.refine_labels(volume[3]).labels)


def test_a_microscope_stack_keeps_its_calibration(run, volume):
    metadata = {"axes": "ZCYX", "spacing": 2.0, "unit": "um"}
    tifffile.imwrite("stack.tif", np.moveaxis(volume, -1, 1), imagej=True, resolution=(4, 4), metadata=metadata)
    run("refine stack.tif --strength 0 -o labels.tif --probabilities soft.tif")
    with tifffile.TiffFile("labels.tif") as labels, tifffile.TiffFile("soft.tif") as soft:
        assert (labels.series[0].axes, soft.series[0].axes) == ("ZYX", "ZCYX")
        assert (labels.imagej_metadata["spacing"], labels.imagej_metadata["unit"]) == (2, "um")
        assert labels.pages[0].resolution == (4, 4)
        np.testing.assert_array_equal(labels.asarray(), volume.argmax(-1))


def test_ome_sizes_reach_a_scan(run, volume):
    labels = volume.argmax(-1).astype("i4")
    sizes = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2}
    tifffile.imwrite("cells.ome.tif", labels, metadata={"axes": "ZYX", **sizes})
    run("refine cells.ome.tif --strength 0 -o again.tif")
    run("refine again.tif --strength 0 -o cells.nii")
    image = nibabel.load("cells.nii")
    assert (image.header.get_zooms(), image.header.get_xyzt_units()[0]) == ((0.25, 0.25, 2), "micron")
    np.testing.assert_array_equal(image.dataobj, labels.T)


def test_tensors_give_the_same_axes_in_every_tool_s_order(run, refuse, rng):
    axis = np.array([1, 2, 3]) / 14**0.5
    noise = rng.normal(0, 0.1, (10, 9, 8, 3, 3))
    tensors = (1e-3 * (np.outer(axis, axis) + np.eye(3) + noise + noise.mT)).astype("f4")
    flat = tensors.reshape(10, 9, 8, 9)
    scan("fsl.nii", flat[..., [0, 1, 2, 4, 5, 8]])
    scan("standard.nii", flat[..., None, [0, 3, 4, 6, 7, 8]], intent="symmetric matrix")
    np.save("full.npy", tensors)
    assert "fsl.nii: it does not say in which order" in refuse("smooth tensors fsl.nii -o a.nii")
    run("smooth tensors fsl.nii --order fsl -o a.nii --preview look.png")
    run("smooth tensors standard.nii -o b.nii")
    run("smooth tensors full.npy --axes xyzcc --like fsl.nii -o c.nii")
    assert abs(load("a.nii") @ axis).mean() > 0.995
    np.testing.assert_allclose(load("b.nii"), load("a.nii"), atol=1e-4)
    np.testing.assert_allclose(load("c.nii"), load("a.nii"), atol=1e-4)


def test_a_vector_scan_keeps_its_intent(run, rng):
    vectors = rng.normal(size=(10, 9, 8, 1, 3)).astype("f4")
    scan("field.nii", vectors, intent="vector")
    run("smooth directions field.nii --strength 0 -o out.nii")
    assert nibabel.load("out.nii").header.get_intent()[0] == "vector"
    np.testing.assert_allclose(load("out.nii"), vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), atol=1e-5)


def test_slices_refined_one_by_one_are_still_a_volume(run, volume, rng):
    scan("scores.nii", volume)
    inside = rng.random(volume.shape[:3]) < 0.9
    scan("mask.nii", inside.astype("u1"))
    run("refine scores.nii --batch-axis 0 --mask mask.nii -o out.nii")
    expected = qf.refine_labels(volume, mask=inside, batch_axis=0, spacing=(0.8, 2.5))
    np.testing.assert_array_equal(load("out.nii"), expected.labels)
