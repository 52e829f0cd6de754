"""How each library lends its arrays and makes new ones. None is imported until one of its arrays is seen."""

import functools
import sys
from typing import Any

import numpy as np

from . import _core

# DLPack's numbers for the CPU, and for CUDA's default stream.
_CPU = 1
_DEFAULT_STREAM = 1
_MAX_TYPES = 256


class Library:
    """Arrays on the host that NumPy can see. The results are NumPy's own."""

    def export(self, array: Any) -> object:
        """A NumPy array, a DLPack capsule, or an object with DLPack's exchange API.

        Either of the last two may come in a tuple, with the address at which its memory ends and what owns that.
        """
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError(
                "a masked array would lose its mask; pass `array.filled(value)`, and `array.mask` if needed"
            )
        if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray):
            return np.from_dlpack(array)
        return np.asarray(memoryview(array) if isinstance(array, bytes | memoryview) else array)

    def export_out(self, array: Any) -> object:
        """The same, for an array that is about to be written."""
        if not isinstance(array, np.ndarray | memoryview | bytearray):
            raise TypeError(f"`out` cannot be a {type(array).__name__}; leave it out, and use the result")
        return self.export(array)

    def wrap(self, result: "np.ndarray[Any, Any]", like: Any) -> object:
        """A result on the host, as one of this library's arrays."""
        return result

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: "np.dtype[Any]") -> tuple[object, object]:
        """A new array on the CUDA device of `like`, and its export."""
        raise NotImplementedError

    def allocate_alike(self, like: Any) -> tuple[object, object]:
        """The same, with the shape and the dtype of `like`, which is in C's order."""
        return self.allocate(like, like.shape, like.dtype)

    def stream(self, array: Any) -> tuple[int | None, object]:
        """The current CUDA stream, or None if there is no such thing, and what keeps it alive."""
        raise NotImplementedError


class _CuPy(Library):
    def export(self, array: Any) -> object:
        # The work goes to the current stream, so there is nothing to wait for.
        return array.__dlpack__(stream=-1)

    export_out = export

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: "np.dtype[Any]") -> tuple[object, object]:
        with like.device:
            array = sys.modules["cupy"].empty(shape, dtype)
        return array, self.export(array)

    def stream(self, array: Any) -> tuple[int | None, object]:
        current = sys.modules["cupy"].cuda.get_current_stream(array.device.id)
        return current.ptr, current


class _Jax(Library):
    def export(self, array: Any) -> object:
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise TypeError(
                "a pipeline cannot run under a JAX transformation; call it outside, or in `jax.pure_callback`"
            )
        if array.is_deleted():
            raise ValueError("a JAX array has been deleted or donated; pass a live one")
        return array.__dlpack__(stream=None if array.__dlpack_device__()[0] == _CPU else _DEFAULT_STREAM)

    def wrap(self, result: "np.ndarray[Any, Any]", like: Any) -> object:
        self._check(result.dtype)
        return sys.modules["jax"].device_put(result, like.device, may_alias=True)

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: "np.dtype[Any]") -> tuple[object, object]:
        self._check(dtype)
        array = self._allocator(shape, dtype, like.sharding)()
        return array, array.__dlpack__(stream=_DEFAULT_STREAM)

    def stream(self, array: Any) -> tuple[int | None, object]:
        return None, None

    @staticmethod
    @functools.lru_cache(maxsize=64)
    def _allocator(shape: tuple[int, ...], dtype: "np.dtype[Any]", sharding: object) -> Any:
        """Each call of it gives memory that no other array shares."""
        jax = sys.modules["jax"]
        return jax.jit(lambda: jax.numpy.zeros(shape, dtype), out_shardings=sharding)

    @staticmethod
    def _check(dtype: "np.dtype[Any]") -> None:
        if sys.modules["jax"].dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeError(f"the result is {dtype}, which JAX would narrow; use `astype`, or set `jax_enable_x64`")


class _Pillow(Library):
    # How Pillow keeps each mode: the dtype, the values in a pixel, and which of those are its channels.
    _LAYOUTS: "dict[str, tuple[type[np.generic], int, int | slice]]" = {  # noqa: RUF012
        "L": (np.uint8, 1, 0),
        "1": (np.bool_, 1, 0),
        "I": (np.int32, 1, 0),
        "F": (np.float32, 1, 0),
        "LA": (np.uint8, 4, slice(0, 4, 3)),
        **dict.fromkeys(("RGB", "YCbCr", "HSV"), (np.uint8, 4, slice(3))),
        **dict.fromkeys(("RGBA", "CMYK"), (np.uint8, 4, slice(4))),
        "I;16": (np.uint16, 1, 0),
    }

    def export(self, image: Any) -> object:
        if image.mode in ("P", "PA"):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image.load()
        # An image that borrows its memory cannot lend it on.
        if image.mode not in self._LAYOUTS or image.readonly or 0 in image.size:
            return np.asarray(image)
        dtype, values, channels = self._LAYOUTS[image.mode]
        try:
            _, capsule = image.__arrow_c_array__()
        except (AttributeError, ValueError):
            # Before version 11.2, or if it lies in several blocks.
            return np.asarray(image)
        pixels = _core.arrow_bytes(capsule, np.dtype(dtype).itemsize).view(dtype)
        return pixels.reshape(image.height, image.width, values)[..., channels]

    def wrap(self, result: "np.ndarray[Any, Any]", like: Any) -> object:
        """What no image can hold, such as a histogram, stays a NumPy array."""
        module = sys.modules["PIL.Image"]
        has_channels = result.ndim == 3 and result.dtype == np.uint8 and 2 <= result.shape[2] <= 4
        if has_channels and like.mode in ("YCbCr", "HSV", "LAB", "CMYK") and result.shape[2] == len(like.getbands()):
            return module.frombytes(like.mode, result.shape[1::-1], result)
        is_grey = result.ndim == 2 and result.dtype in (np.bool_, np.uint8, np.uint16, np.int32, np.float32)
        return module.fromarray(result) if has_channels or is_grey else result


class NotInMemoryError(TypeError):
    """The array cannot be lent as it is. A call catches this, and goes another way."""

    def __init__(self, array: object) -> None:
        kind = type(array)
        super().__init__(f"only a pipeline's own call takes a {kind.__name__} of {kind.__module__}; pass a NumPy array")
        self.array = array


class _NotInMemory(Library):
    def export(self, array: Any) -> object:
        raise NotInMemoryError(array)

    export_out = export


_HOST, _CUPY, _JAX, _PILLOW, _NOT_IN_MEMORY = Library(), _CuPy(), _Jax(), _Pillow(), _NotInMemory()


def _library_of(kind: type) -> Library | None:
    """None unless the type is one of arrays."""
    ancestors = {(each.__module__.partition(".")[0], each.__name__) for each in kind.__mro__}
    if ("torch", "Tensor") in ancestors:
        from ._torch import LIBRARY

        return LIBRARY
    if ("cupy", "ndarray") in ancestors:
        return _CUPY
    if {("dask", "Array"), ("zarr", "Array"), ("xarray", "DataArray")} & ancestors:
        return _NOT_IN_MEMORY
    if ("PIL", "Image") in ancestors:
        return _PILLOW
    if {("jax", "Array"), ("jax", "Tracer")} & ancestors or (
        kind.__module__.startswith("jaxlib") and hasattr(kind, "__dlpack__")
    ):
        return _JAX
    protocols = ("__array__", "__array_interface__", "__dlpack__")
    is_array = issubclass(kind, list | memoryview | bytes | bytearray) or any(hasattr(kind, each) for each in protocols)
    return _HOST if is_array and not issubclass(kind, np.generic) else None


class _ByType(dict[type, Library | None]):
    """Remembers `_library_of`. Each call looks its arguments up, and this is quicker than a cached function."""

    def __missing__(self, kind: type) -> Library | None:
        if len(self) >= _MAX_TYPES:
            self.clear()
        return self.setdefault(kind, _library_of(kind))


by_type = _ByType()
