"""What is timed, and what counts as the peer's result. Uses the standard library only."""

from dataclasses import dataclass, field

OPENCV, RESIZER, NUMPY = "OpenCV", "fast_image_resize", "NumPy"
PLAIN, IN_LANES, ONE_STEP, RUSTFFT = "plain Rust", "Rust in lanes", "a call for each step", "rustfft"

ENLARGED_PHOTO, TILED_PHOTO = "enlarged photo", "tiled photo"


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
    # For the table, if it is not the first input's width and height.
    size: str | None = None
    # What takes the place of noise.
    photo: str | None = None

    @property
    def words(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.settings.items()]

    @property
    def name(self) -> str:
        if self.photo:
            return f"{self.app}, {self.photo}"
        has_twin = any(job.app == self.app and job.settings != self.settings for job in JOBS)
        return f"{self.app} {self.words[0]}" if has_twin else self.app


EVERYDAY_JOBS = [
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
VIEW = {"left": -2.5, "top": -1, "scale": 512, "steps": 256}
UNSCHEDULED_JOBS = [
    *(
        job
        for peer in (PLAIN, IN_LANES)
        for job in (
            Job("seam", peer, enlargements=(1,)),
            Job("mandelbrot", peer, VIEW, enlargements=(1,), size="1920x1080"),
            Job("edit_distance", peer, enlargements=(1,), size="4096x4096"),
        )
    ),
    # Below 1, and each side may fuse other products.
    Job("heat", ONE_STEP, {"steps": 32}, tolerance=1e-6, enlargements=(1,), size="256x256x256"),
    *(
        Job("canny", OPENCV, {"low": 50, "high": 150}, enlargements=(1,), photo=photo)
        for photo in (None, ENLARGED_PHOTO, TILED_PHOTO)
    ),
    # A typical output is 300. The first is 500,000, where floats are 1/32 apart.
    Job("fft", RUSTFFT, tolerance=0.125, enlargements=(1,)),
]
JOBS = EVERYDAY_JOBS + UNSCHEDULED_JOBS
EVERYDAY_APPS, UNSCHEDULED_APPS = (
    list(dict.fromkeys(job.app for job in jobs)) for jobs in (EVERYDAY_JOBS, UNSCHEDULED_JOBS)
)
