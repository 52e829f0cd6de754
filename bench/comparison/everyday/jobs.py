"""What is timed, and what counts as the peer's result. Uses the standard library only."""

from dataclasses import dataclass, field

OPENCV, RESIZER, NUMPY = "OpenCV", "fast_image_resize", "NumPy"


@dataclass(frozen=True)
class Job:
    app: str
    # Without one, the output is checked against NumPy's, which is not timed.
    peer: str | None
    # Both sides take these. The first tells apart the jobs of one app.
    settings: dict[str, float] = field(default_factory=dict)
    # How far an element may be from the peer's.
    tolerance: float = 0
    # The same for the peer's ways after the first, if they give up accuracy for speed.
    rough_tolerance: float = 0
    # The factors by which the inputs' width and height are multiplied.
    enlargements: tuple[int, ...] = (1, 2)

    @property
    def words(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.settings.items()]

    @property
    def name(self) -> str:
        return f"{self.app} {self.words[0]}" if sum(job.app == self.app for job in JOBS) > 1 else self.app


JOBS = [
    Job("nv12", OPENCV),
    # One level of a byte, as it is normalised.
    Job("letterbox", OPENCV, tolerance=1 / 255 / 0.224),
    Job("warp_affine", OPENCV, {"ux": 0.87, "uy": -0.23, "u0": 200, "vx": 0.23, "vy": 0.87, "v0": -100}, tolerance=1),
    # On bytes, OpenCV rounds its weights to 8 bits.
    Job("gaussian", OPENCV, {"sigma": 3}, tolerance=1, rough_tolerance=2),
    Job("median", OPENCV, {"side": 3}),
    Job("median", OPENCV, {"side": 5}),
    Job("integral", OPENCV),
    Job("adaptive_threshold", OPENCV, {"radius": 15, "offset": 5}),
    Job("resize", RESIZER, {"scale": 0.5}, tolerance=1),
    Job("resize", RESIZER, {"scale": 2}, tolerance=1),
    # The greatest output is about 0.01.
    Job("softmax", NUMPY, tolerance=1e-7, enlargements=(1,)),
    Job("mat_mul_i8", None, enlargements=(1,)),
]
APPS = list(dict.fromkeys(job.app for job in JOBS))
