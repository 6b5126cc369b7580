"""Prints each sign as it ends, from a camera or from a file that is played as if it were one.

python examples/live.py RUN clip.mp4
python examples/live.py RUN /dev/video0 v4l2                 # Linux
python examples/live.py RUN 0 avfoundation                   # macOS
python examples/live.py RUN "video=Integrated Camera" dshow  # Windows
"""

import sys
import time
from contextlib import suppress

import av

import shoal


def show(spans, now):
    for span in spans:
        print(f"{span.start:7.1f} to {span.end:.1f} s: {span.prediction} ({span.probability:.2f}), said at {now:.1f} s")


def watch(run, source, camera=None):
    model = shoal.load(run)
    with av.open(
        source, format=camera, options={"framerate": "30", "video_size": "640x480"} if camera else {}
    ) as video:
        rate = float(video.streams.video[0].guessed_rate)
        stream, started = model.stream(rate), time.monotonic()
        with suppress(KeyboardInterrupt):
            for number, frame in enumerate(video.decode(video=0)):
                time.sleep(max(0.0, started + number / rate - time.monotonic()))
                show(stream.push(frame.to_ndarray(format="rgb24")), time.monotonic() - started)
        show(stream.close(), time.monotonic() - started)


if __name__ == "__main__":
    watch(*sys.argv[1:])
