from helpers import refused

from evtrackd.daemon.settings import load_settings


def test_flags_win_over_variables_which_win_over_the_file(tmp_path):
    text = '\ufeffrate = 80\r\nsource = "sim"\r\ncamera = "a"\r\nrecord_dir = "takes"\r\n'
    text += "[davis.biases]\r\nOn = [5, 200]\r\n"
    (tmp_path / "a.toml").write_bytes(text.encode())
    variables = {"EVTRACKD_RATE": "100", "EVTRACKD_CAMERA": "b", "EVTRACKD_DAVIS_FRAMES": "false"}
    settings = load_settings({"rate": "200"}, variables, tmp_path / "a.toml")
    assert (settings.rate, settings.camera, settings.source, settings.record_dir) == (
        200,
        "b",
        "sim",
        tmp_path / "takes",
    )
    assert (settings.davis.frames, settings.davis.biases) == (False, {"On": (5, 200)})


def test_a_mistyped_setting_is_named(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text("[davis]\nframse = true\n")
    assert "'davis.framse': no such key" in refused("run", "--config", tmp_path / "a.toml")
    monkeypatch.setenv("EVTRACKD_SORCE", "sim")
    assert "'sorce': no such key" in refused("run")
