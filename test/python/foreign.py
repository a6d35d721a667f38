"""Tensors as another library would lend them."""

import ctypes


class Foreign:
    """Offers an array through DLPack alone, with some fields of its DLTensor overwritten."""

    def __init__(self, array, type_code=None, device_type=None, address=None):
        self.array = array
        self.fields = [
            (0, ctypes.c_void_p, address),
            (8, ctypes.c_int32, device_type),
            (20, ctypes.c_uint8, type_code),
        ]

    def __dlpack__(self, **_):
        capsule = self.array.__dlpack__()
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        for offset, kind, value in self.fields:
            if value is not None:
                kind.from_address(tensor + offset).value = value
        return capsule
