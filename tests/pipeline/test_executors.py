import logging
import os
from functools import partial

import pytest

from mottrack.errors import RunError
from mottrack.pipeline import execute
from mottrack.pipeline.execute import LocalExecutor
from mottrack.pipeline.worker import Call
from mottrack.plugin.loader import Loader


def test_each_gpu_has_one_worker_and_what_they_say_is_heard_once(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(execute, "list_devices", lambda name: ["cuda:0", "cuda:1"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")

    def first_gpu(index):
        import time

        logging.getLogger("mottrack.anything").warning("the same news")
        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.iterdir())) < 2:  # until both devices are busy
            time.sleep(0.01)
        return os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"].split(",")[0]

    def give_up(index):
        raise RunError("no row is to blame")

    with LocalExecutor(Loader(), jobs=4) as executor:
        found = {
            result for _, result in executor.run([Call("", partial(first_gpu, n)) for n in range(6)], network=True)
        }
        with pytest.raises(RunError, match="no row"):
            list(executor.run([Call("", partial(give_up, 0))]))
    assert sorted(gpu for _, gpu in found) == ["5", "7"]
    assert caplog.messages == ["the same news"]
    for process, _ in found:
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)
