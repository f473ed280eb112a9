"""`mottrack track` on streams from servers that the tests start on this machine. The scene is one moving square."""

import io
import json
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
import pytest

import mottrack
from mottrack.data.stream import public_name

FPS, SPEED = 20, 20  # pixels a second
PLUGIN = """
import time
import numpy as np
from mottrack import Detections, Entry, hookimpl

class Bright:
    class_names = {0: "square"}

    def __init__(self, seconds: float = 0.0):
        self.seconds = seconds

    def detect(self, frames):
        time.sleep(self.seconds)
        found = [np.argwhere(frame.image.max(axis=2) > 128)[:, ::-1] for frame in frames]
        return [Detections([[*xy.min(0), *xy.max(0) + 1]], [0.9], [0]) for xy in found]

@hookimpl
def mottrack_detectors():
    yield Entry("bright", Bright)
"""
TRACKER = "bytetrack:lost_seconds=10"  # however busy the machine is


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bright.py").write_text(PLUGIN)
    mottrack.create_tracker(TRACKER).update([[0, 0, 9, 9]], [0.9])  # so that no frame waits for the compiler
    return tmp_path


def film(output, form, frames, codec="libx264", **options):
    """Encode the scene at these frame numbers, with times from 0."""
    with av.open(output, "w", form, container_options={"flush_packets": "1", **options}) as container:
        is_jpeg, first = codec == "mjpeg", None
        stream = container.add_stream(codec, FPS, {} if is_jpeg else {"tune": "zerolatency"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.gop_size = 1280, 64, 5
        encoder.pix_fmt = "yuvj420p" if is_jpeg else "yuv420p"
        for number in frames:
            image = np.zeros((64, 1280, 3), np.uint8)
            image[10:50, number * SPEED // FPS :][:, :40] = 255
            frame, first = av.VideoFrame.from_ndarray(image, "rgb24"), number if first is None else first
            frame.pts = number - first
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def in_real_time(since, stopped):
    number = int((time.monotonic() - since) * FPS)
    while not stopped.wait(since + number / FPS - time.monotonic()):
        yield number
        number += 1


@contextmanager
def serving(handler, port=0, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def http_camera(port, since, form="mpegts", codec="libx264"):
    stopped = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            if form == "mpjpeg":
                self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=ffmpeg")
            self.end_headers()
            with suppress(OSError, av.FFmpegError):
                film(self.wfile, form, in_real_time(since, stopped), codec)

    with serving(Handler, port):
        try:
            yield
        finally:
            stopped.set()


@contextmanager
def rtsp_camera(port, since):
    settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
    settings |= {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "paths": {"live": {}}}
    settings["authInternalUsers"] = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "admin", "pass": "s3cret", "permissions": [{"action": "read"}]},
    ]
    Path("server.yml").write_text(json.dumps(settings))
    stopped = threading.Event()

    def publish():
        with suppress(av.FFmpegError):
            film(f"rtsp://127.0.0.1:{port}/live", "rtsp", in_real_time(since, stopped), rtsp_transport="tcp")

    with subprocess.Popen(["mediamtx", "server.yml"], stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "[RTSP]" in line)
            threading.Thread(target=publish, daemon=True).start()
            next(line for line in server.stdout if "is publishing" in line)
            yield
        finally:
            server.kill()
            stopped.set()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def track(source, detector="bright", tracker=TRACKER, **options):
    return mottrack.track(source, "out.jsonl", detector=detector, tracker=tracker, plugins="bright.py", **options)


def written(text=None):
    """The frame number, time, id and left edge of each box."""
    lines = (Path("out.jsonl").read_text() if text is None else text).split("\n")[:-1]
    frames = map(json.loads, lines)
    return np.array([[one["frame"], one["time"], t["id"], t["box"][0]] for one in frames for t in one["tracks"]]).T


def wait_for_lines(count, running):
    while not running.done() and not (
        Path("out.jsonl").exists() and Path("out.jsonl").read_text().count("\n") >= count
    ):
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("scheme", "camera"),
    [("http", http_camera), ("http", partial(http_camera, form="mpjpeg", codec="mjpeg")), ("rtsp", rtsp_camera)],
)
def test_an_id_survives_a_restart_of_the_server_and_no_password_is_shown(scheme, camera, caplog, capfd):
    if scheme == "rtsp" and not shutil.which("mediamtx"):
        pytest.skip("the RTSP server mediamtx is not installed")
    port, since = free_port(), time.monotonic()
    address = f"{scheme}://admin:s3cret@127.0.0.1:{port}/live"
    with ThreadPoolExecutor(1) as pool:
        with camera(port, since):
            running = pool.submit(track, address, max_frames=60)
            wait_for_lines(25, running)
        time.sleep(0.5)
        with camera(port, since):
            running.result(60)
    frames, times, ids, lefts = written()
    assert len(ids) > 55 and set(ids) == {1}
    assert np.diff(times).max() > 0.45 and np.diff(frames).max() >= 9
    assert times[-1] - times[0] == pytest.approx((lefts[-1] - lefts[0]) / SPEED, abs=1)
    assert "Reconnecting" in caplog.text and "s3cret" not in caplog.text + "".join(capfd.readouterr())


def test_a_slow_detector_loses_frames_of_a_live_stream_but_no_time():
    port = free_port()
    with http_camera(port, time.monotonic()):
        summary = track(f"http://127.0.0.1:{port}/", "bright:seconds=0.2", max_frames=20)
    frames, times, ids, lefts = written()
    assert summary.dropped > 20 and set(ids) == {1}
    np.testing.assert_allclose(times, (frames - 1) / FPS, atol=1e-3)
    np.testing.assert_allclose(lefts - lefts[0], SPEED * (times - times[0]), atol=4)


def test_a_recording_on_a_server_is_read_whole_and_once(folder):
    film("clip.mkv", "matroska", range(30))
    with serving(SimpleHTTPRequestHandler) as port:
        summary = track(f"http://127.0.0.1:{port}/clip.mkv", "bright:seconds=0.1", detect_every=2)
    assert (summary.frames, summary.dropped) == (30, 0)
    np.testing.assert_allclose(written()[1], np.arange(30) / FPS)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_a_certificate_must_be_trusted(folder, monkeypatch):
    film("clip.mkv", "matroska", range(5))
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=127.0.0.1"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    with serving(SimpleHTTPRequestHandler, tls=tls) as port:
        with pytest.raises(mottrack.MottrackError, match="cannot be opened"):
            track(f"https://127.0.0.1:{port}/clip.mkv")
        monkeypatch.setenv("SSL_CERT_FILE", str(folder / "cert.pem"))
        assert track(f"https://127.0.0.1:{port}/clip.mkv").frames == 5


def test_a_recording_that_breaks_off_is_an_error():
    film(content := io.BytesIO(), "mpegts", range(200))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(2 * len(content.getvalue())))
            self.end_headers()
            self.wfile.write(content.getvalue())

    with serving(Handler) as port, pytest.raises(mottrack.MottrackError, match="broke off"):
        track(f"http://127.0.0.1:{port}/", camera=None)
    assert written().shape[1] > 150


def test_a_server_that_stays_away_is_an_error_that_hides_the_password():
    port = free_port()
    address = f"http://admin:s3cret@127.0.0.1:{port}/live?token=s3cret"
    with pytest.raises(
        mottrack.MottrackError, match=f"127.0.0.1:{port} cannot be opened: Connection refused"
    ) as caught:
        track(address)
    assert "s3cret" not in "".join(traceback.format_exception(caught.value.with_traceback(None)))
    with ThreadPoolExecutor(1) as pool:
        with http_camera(port, time.monotonic()):
            running = pool.submit(track, address, reconnect_seconds=0.3)
            wait_for_lines(3, running)
        with pytest.raises(mottrack.MottrackError, match="did not come back") as caught:
            running.result(60)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    "rest",
    [
        "u:s3cret@cam/a",
        "u:s3@cret@cam",
        "u:s3/cret@cam/a",
        "cam/user=u&password=s3cret",
        "cam?p=s3@cret",
        "u:s3#cret@cam",
    ],
)
def test_a_password_is_hidden_wherever_it_stands(rest):
    assert public_name(f"rtsp://{rest}") in ("rtsp://cam", "rtsp://...")


@pytest.mark.parametrize("live", [False, True])
def test_standard_input_loses_frames_only_if_it_is_live(live):
    command = [sys.executable, "-m", "mottrack", "track", "-", "--out", "-", "--tracker", TRACKER, "--max-frames", "30"]
    command += ["--plugin", "bright.py", "--detector", "bright:seconds=0.2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        stopped = threading.Event()

        def feed():
            with suppress(OSError, ValueError), process.stdin:
                film(process.stdin, "mpegts", in_real_time(time.monotonic(), stopped) if live else range(30))

        feeder = threading.Thread(target=feed)
        feeder.start()
        frames, times, *_ = written(process.stdout.read().decode())
        stopped.set()
        feeder.join()
    assert process.returncode == 0
    assert frames[-1] > 45 if live else frames.tolist() == list(range(1, 31))
    np.testing.assert_allclose(times, (frames - 1) / FPS, atol=1e-3)
