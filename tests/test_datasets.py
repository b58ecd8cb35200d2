import h5py
import numpy as np
import pytest
import zarr

from handrail.errors import InputError
from handrail.io.datasets import read_demonstrations, stored_task, write_demonstrations
from handrail.models.data import Demonstrations, Windows


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return path


def flags(length, *rows):
    return np.isin(np.arange(length), rows)


def flat(length, actions=3, observations=11):
    random = np.random.default_rng(0)
    return {"actions": random.random((length, actions)), "observations": random.random((length, observations))}


def test_d4rl_ends_at_terminals_and_timeouts(tmp_path):
    arrays = {**flat(50), "rewards": np.arange(50.0), "terminals": flags(50, 9), "timeouts": flags(50, 29)}
    data = read_demonstrations(hdf5(tmp_path / "d.hdf5", **arrays))
    assert data.ends.tolist() == [10, 30, 50]
    assert data.failed.tolist() == [True, False, False]
    assert data.actions == 3
    np.testing.assert_allclose(data.rows, np.hstack([arrays["actions"], arrays["observations"]]), rtol=1e-6)
    np.testing.assert_array_equal(data.rewards, arrays["rewards"])
    assert read_demonstrations(tmp_path / "d.hdf5", steps=15).ends.tolist() == [10, 15]


def test_d4rl_without_timeouts_is_cut_a_thousand_steps_after_each_start(tmp_path):
    path = hdf5(tmp_path / "d.hdf5", **flat(2500), terminals=flags(2500, 199))
    assert read_demonstrations(path).ends.tolist() == [200, 1200, 2200, 2500]


def test_next_observations_show_the_resets(tmp_path):
    arrays = flat(40)
    following = np.roll(arrays["observations"], -1, 0)
    following[16] += 1
    assert read_demonstrations(hdf5(tmp_path / "d.hdf5", **arrays, next_observations=following)).ends.tolist() == [
        17,
        40,
    ]


def test_a_maze_ends_at_jumps_and_not_at_goals(tmp_path):
    observations = np.zeros((300, 4))
    observations[:, 0] = 0.03 * np.arange(300) + 2.0 * (np.arange(300) >= 220)
    path = hdf5(tmp_path / "m.hdf5", actions=np.zeros((300, 2)), observations=observations, timeouts=flags(300, 50, 99))
    data = read_demonstrations(path)
    assert data.ends.tolist() == [220, 300]
    windows = Windows(data, 60)
    assert windows.at(windows.starts)[..., 2].diff().max() < 0.04


def test_our_files_keep_their_ends_and_task(tmp_path):
    rows = np.zeros((30, 6), dtype=np.float32)
    data = Demonstrations(rows, np.array([7, 20, 30]), 2, np.ones(30, np.float32), np.array([False, True, False]))
    write_demonstrations(tmp_path / "m.hdf5", data, "maze-large")
    again = read_demonstrations(tmp_path / "m.hdf5")
    assert (again.ends.tolist(), again.failed.tolist(), again.actions) == ([7, 20, 30], [False, True, False], 2)
    assert stored_task(tmp_path / "m.hdf5") == "maze-large"
    assert [path.name for path in tmp_path.iterdir()] == ["m.hdf5"]
    with h5py.File(tmp_path / "m.hdf5", "a") as file:
        file.attrs["handrail_format"] = 2
    with pytest.raises(InputError, match="format 2"):
        read_demonstrations(tmp_path / "m.hdf5")


@pytest.mark.parametrize("nested", [False, True])
def test_minari_in_numeric_order_without_the_last_observation(tmp_path, nested):
    arrays = {}
    for i in range(12):
        seen = np.full((i + 3, 2), float(i))
        seen[-1] = -1
        arrays |= {
            f"episode_{i}/observations{'/observation' * nested}": seen,
            f"episode_{i}/actions": np.zeros((i + 2, 1)),
            f"episode_{i}/rewards": np.ones(i + 2),
            f"episode_{i}/terminations": flags(i + 2, i + 1) & (i == 3),
        }
        if nested:
            arrays[f"episode_{i}/observations/desired_goal"] = np.full((i + 3, 2), 7.0)
    (tmp_path / "data").mkdir()
    hdf5(tmp_path / "data" / "main_data.hdf5", **arrays)
    data = read_demonstrations(tmp_path)
    assert data.lengths.tolist() == list(range(2, 14))
    assert data.rows[:, 1].tolist() == np.repeat(np.arange(12), data.lengths).tolist()
    assert np.flatnonzero(data.failed).tolist() == [3]
    assert read_demonstrations(tmp_path, steps=6).ends.tolist() == [2, 5, 6]
    if nested:
        assert read_demonstrations(tmp_path, keys=["desired_goal", "observation"]).rows[0].tolist() == [0, 7, 7, 0, 0]


def test_zarr_leaves_the_images_unread(tmp_path):
    root = zarr.open_group(tmp_path / "d.zarr", mode="w", zarr_format=2)
    root["data/action"], root["data/state"] = np.ones((9, 2)), np.zeros((9, 5))
    root["meta/episode_ends"] = np.array([4, 9])
    root.create_array("data/img", shape=(9, 40_000, 40_000, 3), dtype="u1", chunks=(1, 1000, 1000, 3))
    data = read_demonstrations(tmp_path / "d.zarr")
    assert (data.rows.shape, data.ends.tolist(), data.actions) == ((9, 7), [4, 9], 2)
    assert read_demonstrations(tmp_path / "d.zarr", steps=4).ends.tolist() == [4]
    with pytest.raises(InputError, match="at most"):
        read_demonstrations(tmp_path / "d.zarr", keys=["img"])
    with pytest.raises(InputError, match="Did you mean 'state'"):
        read_demonstrations(tmp_path / "d.zarr", keys=["states"])


def test_the_real_files(shared):
    pusht = read_demonstrations(shared / "files/demos/pusht.zarr.zip")
    assert (len(pusht.ends), pusht.rows.shape) == (206, (25_650, 7))
    assert read_demonstrations(shared / "reference/maze.hdf5").ends.tolist() == [20_000, 20_001, 20_002]
    assert stored_task(shared / "reference/maze.hdf5") is None
    with pytest.raises(InputError, match=r"tqc_Hopper-v3\.zip"):
        read_demonstrations(shared / "files/agents/tqc_Hopper-v3.zip")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"observations": np.zeros((3, 2))}, "unknown array 'actions'"),
        ({"actions": np.zeros((3, 2)), "observations": np.zeros((4, 2))}, "observations has 4 rows"),
        ({**flat(3), "timeouts": flags(2)}, "timeouts has 2 rows"),
        (flat(0), "no steps"),
        ({"actions": np.zeros((2, 1)), "observations": np.array([[0.0], [np.nan]])}, "row 1 .* NaN"),
        ({"actions": np.array([b"left"]), "observations": np.zeros((1, 1))}, "not an array of numbers"),
        ({"episode_0/actions": np.zeros((3, 1)), "episode_0/observations": np.zeros((3, 1))}, "4 observations"),
    ],
)
def test_bad_content_is_named(tmp_path, arrays, cause):
    with pytest.raises(InputError, match=cause):
        read_demonstrations(hdf5(tmp_path / "d.hdf5", **arrays))


def test_bad_files_are_named(tmp_path):
    whole = hdf5(tmp_path / "d.hdf5", **flat(500)).read_bytes()
    (tmp_path / "cut.hdf5").write_bytes(whole[:3000])
    (tmp_path / "text.hdf5").write_text("x,y\n")
    for name, cause in {"cut.hdf5": "truncated", "text.hdf5": "not a D4RL", "absent": "no such file"}.items():
        with pytest.raises(InputError, match=cause):
            read_demonstrations(tmp_path / name)


def test_shortened_episodes_keep_their_first_steps():
    rows = np.arange(10, dtype=np.float32)[:, None]
    data = Demonstrations(rows, np.array([3, 5, 10]), 0, rows[:, 0], np.array([True, True, True]))
    short = data.shortened(np.array([3, -1, 2]))
    assert (short.rewards.tolist(), short.ends.tolist()) == ([0, 1, 2, 5, 6], [3, 5])
    assert short.failed.tolist() == [True, False]
