"""The package's calls to the CUDA driver, against a driver that has two GPUs in name only."""

import subprocess

import pytest

DRIVER = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static long contexts[4], top, ticks;
int cuInit(int flags) { return 0; }
int cuDriverGetVersion(int* code) { *code = 13020; return 0; }
int cuGetErrorString(int code, const char** text) { *text = "no such GPU"; return 0; }
int cuDeviceGetCount(int* count) { *count = 2; return 0; }
int cuDeviceGetName(char* name, int size, int gpu) {
  memset(name, '?', size);
  strcpy(name, "Model X");
  return gpu < 2 ? 0 : 101;
}
int cuDeviceGetAttribute(int* value, int key, int gpu) { *value = key == 75 ? 8 : 9; return 0; }
int cuDevicePrimaryCtxRetain(long* context, int gpu) { *context = 100 + gpu; return 0; }
int cuCtxGetCurrent(long* context) { *context = contexts[top]; return 0; }
int cuCtxGetDevice(int* gpu) { *gpu = contexts[top] - 100; return 0; }
int cuCtxSetCurrent(long context) { contexts[top] = context; return 0; }
int cuCtxPushCurrent(long context) { contexts[++top] = context; return 0; }
int cuCtxPopCurrent(long* context) { *context = contexts[top--]; return 0; }
int cuCtxSynchronize(void) { dprintf(1, "waited for %ld\n", contexts[top]); return 0; }
int cuStreamCreate(long* stream, int flags) { *stream = 200 + flags; return 0; }
int cuStreamSynchronize(long stream) { dprintf(1, "waited for %ld\n", stream); return 0; }
int cuStreamDestroy(long stream) { dprintf(1, "destroyed %ld\n", stream); return 0; }
int cuDeviceGetPCIBusId(char* id, int size, int gpu) { strcpy(id, "0000:1B:00.0"); return 0; }
int cuMemAlloc(void** address, long size) { *address = malloc(size); return 0; }
int cuMemFree(void* address) { dprintf(1, "freed\n"); return 0; }
int cuMemsetD8Async(void* to, char byte, long size) { memset(to, byte, size); return 0; }
int cuMemcpyDtoH(void* to, void* from, long size) { memcpy(to, from, size); return 0; }
int cuModuleLoadData(long* module, const char* image) { *module = image[0]; return 0; }
int cuModuleGetFunction(long* kernel, long module, const char* name) {
  *kernel = module + name[0];
  return 0;
}
int cuLaunchKernel(long kernel, int ctas, int y, int z, int threads, int ty, int tz, int shared,
                   long stream, int** arguments) {
  dprintf(1, "%ld<<<%d, %d, %ld>>>(%d)\n", kernel, ctas, threads, stream, *arguments[0]);
  return 0;
}
int cuStreamBeginCapture(long stream, int mode) { dprintf(1, "capture %d\n", mode); return 0; }
int cuStreamEndCapture(long stream, long* graph) { *graph = stream + 100; return 0; }
int cuGraphInstantiateWithFlags(long* ready, long graph) { *ready = graph + 100; return 0; }
int cuGraphLaunch(long ready, long stream) { ticks += ready; return 0; }
int cuGraphDestroy(long graph) { dprintf(1, "destroyed %ld\n", graph); return 0; }
int cuGraphExecDestroy(long ready) { return cuGraphDestroy(ready); }
int cuEventCreate(long** event, int flags) { *event = malloc(8); return 0; }
int cuEventRecord(long* event, long stream) { *event = ticks; return 0; }
int cuEventElapsedTime(float* time, long* start, long* end) { *time = *end - *start; return 0; }
int cuEventDestroy(long* event) { return 0; }
int cuGetProcAddress_v2(const char* name, void** function, int version, long flags, int* found) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  return 0;
}
"""
PROGRAM = """
from muster import _cuda
print(_cuda.driver_version(), _cuda.device_name(1), _cuda.architecture(1), _cuda.current_device())
_cuda.set_device(1)
_cuda.synchronize(0)
with _cuda.finished_stream() as stream:
    print(stream, _cuda.current_device())
_cuda.device_name(2)
"""
KERNELS = """
from muster import _cuda
from muster._thorough.plan import Score
stream, kernel = _cuda.new_stream(), _cuda.load_kernel(bytes([1]), "a")
with _cuda.memory(4) as address:
    _cuda.clear(address, 4, stream)
    print(_cuda.pci_address(0), _cuda.read_word(address))
with _cuda.graph(stream, lambda: _cuda.launch(kernel, 4, 256, Score(7), stream)) as launch:
    print(_cuda.microseconds(stream, [launch, lambda: None]))
"""


@pytest.fixture
def driver(tmp_path):
    library = tmp_path / "libcuda.so.1"
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", library]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    return library


def test_each_call_reaches_the_driver_and_an_error_names_its_cause(driver, python):
    result = python("-u", "-c", PROGRAM, LD_PRELOAD=str(driver))
    assert result.stdout.splitlines() == [
        "(13, 2) Model X 89 None",
        "waited for 100",
        "201 1",
        "waited for 201",
        "destroyed 201",
    ], result.stderr
    assert "CudaError: cuDeviceGetName failed: no such GPU" in result.stderr


def test_a_kernel_is_loaded_captured_and_timed(driver, python):
    result = python("-u", "-c", KERNELS, LD_PRELOAD=str(driver))
    assert result.stdout.splitlines() == [
        "0000:1B:00.0 0",
        "freed",
        "capture 1",
        "98<<<4, 256, 201>>>(7)",
        "waited for 201",
        "[401000.0, 0.0]",
        "destroyed 401",
        "destroyed 301",
    ], result.stderr
