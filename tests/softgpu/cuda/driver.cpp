// The driver API as Numba and cuda.core use it. names.ld has the calls that are the runtime's under
// another name. A library is a module of the current device.
#include <dlfcn.h>

#include <cstring>

#include "streams.h"

API Status softgpuUnsupported();
API Status cudaMemcpy(u64, u64, size_t, int);
API Status cudaMemcpyAsync(u64, u64, size_t, int, Handle);
API Status cuModuleLoadData(void**, const char*);
API Status cuLaunchKernel(const void*, u32, u32, u32, u32, u32, u32, u32, Handle, void**, void**);

namespace {

constexpr int kEitherWay = 4;

struct LaunchConfig {
  u32 grid[3], block[3], shared;
  Handle stream;
};

}  // namespace

API Status cuGetProcAddress_v2(const char* name, void** function, int, u64, int* status) {
  static void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *function = dlsym(library, name);
  if (!*function) *function = (void*)softgpuUnsupported;
  if (status) *status = 0;
  return kSuccess;
}

// NVRTC asks for this private table wherever it finds cuInit.
API Status cuGetExportTable(const void**, const void*) { return kNotSupported; }

API Status cuInit(u32) {
  return call([] {});
}
API Status cuDeviceGet(int* device, int ordinal) { return *device = ordinal, kSuccess; }
API Status cuDeviceGetName(char* name, int size, int) {
  return strncpy(name, "Software GPU", size), kSuccess;
}
API Status cuDeviceGetUuid(char* uuid, int device) { return memset(uuid, device, 16), kSuccess; }

API Status cuStreamGetCtx(Handle stream, u64* context) {
  return call([&] { *context = 1 + device_of(stream); });
}

API Status cuMemcpyHtoD(u64 to, u64 from, size_t size) {
  return cudaMemcpy(to, from, size, kEitherWay);
}
API Status cuMemcpyDtoH(u64 to, u64 from, size_t size) { return cuMemcpyHtoD(to, from, size); }
API Status cuMemcpyHtoDAsync(u64 to, u64 from, size_t size, Handle stream) {
  return cudaMemcpyAsync(to, from, size, kEitherWay, stream);
}
API Status cuMemcpyDtoHAsync(u64 to, u64 from, size_t size, Handle stream) {
  return cuMemcpyHtoDAsync(to, from, size, stream);
}

API Status cuLibraryLoadData(void** library, const char* image) {
  return cuModuleLoadData(library, image);
}
API Status cuKernelGetFunction(void** function, void* kernel) { return *function = kernel, kSuccess; }
API Status cuLaunchKernelEx(const LaunchConfig* config, const void* kernel, void** arguments,
                            void** extra) {
  const auto& [grid, block, shared, stream] = *config;
  return cuLaunchKernel(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared,
                        stream, arguments, extra);
}
