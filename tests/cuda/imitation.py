"""As much of CuPy as the engine uses, in main memory. Like CuPy, it refuses to mix its arrays with NumPy's."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np


def _unwrapped(value):
    if isinstance(value, (list, tuple)):
        return type(value)(map(_unwrapped, value))
    if type(value) is np.ndarray and value.ndim:
        raise TypeError("a NumPy array met one on the GPU")
    return np.ndarray.view(value, np.ndarray) if isinstance(value, DeviceArray) else value


def _wrapped(value):
    if isinstance(value, (list, tuple)):
        return type(value)(map(_wrapped, value))
    return np.asarray(value).view(DeviceArray) if isinstance(value, (np.ndarray, np.generic)) else value


class DeviceArray(np.ndarray):
    device = SimpleNamespace(id=0)

    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__

    def get(self):
        return np.array(self)

    def __setitem__(self, index, value):
        _unwrapped(self)[index] = _unwrapped(value)

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        options = {name: _unwrapped(value) for name, value in options.items()}
        return _wrapped(getattr(ufunc, method)(*_unwrapped(inputs), **options))

    def __array_function__(self, function, _types, arguments, options):
        return _wrapped(function(*_unwrapped(arguments), **options))


def asarray(values):
    return values if isinstance(values, DeviceArray) else np.array(values).view(DeviceArray)


def zeros(shape, dtype):
    return np.zeros(shape, dtype).view(DeviceArray)


class _Device(nullcontext):
    id = 0


cuda = SimpleNamespace(
    is_available=lambda: True,
    Device=_Device,
    runtime=SimpleNamespace(getDeviceCount=lambda: 1),
    get_current_stream=lambda: SimpleNamespace(ptr=0, synchronize=lambda: None),
)
