#include "memory.h"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "streams.h"

namespace {

constexpr u64 kGap = 1 << 20, kMostPoison = 64 << 20, kMostPinned = 4ull << 30;
enum Direction { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice, kEitherWay };

auto& allocations = *new std::map<u64, Allocation>;
auto& used = *new std::map<int, u64>;

// Device addresses come from a range that is mapped with no access, and are never used twice.
constexpr u64 kRangeSize = 1ull << 44;
u64 range_start() {
  static const u64 start =
      (u64)mmap(nullptr, kRangeSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start;
}
bool is_device_address(u64 address) { return address - range_start() < kRangeSize; }

void release(u64 address, bool is_pinned) {
  if (!address) return;
  auto found = allocations.find(address);
  if (found == allocations.end() || (found->second.device == kHost) != is_pinned)
    throw Error{kInvalidValue, text("%#llx is not the start of such an allocation", address)};
  finish_everything();
  munmap(found->second.bytes, found->second.size + 1);
  used[found->second.device] -= found->second.size;
  allocations.erase(found);
}

// Which copies wait is laid down in the runtime API's "API synchronization behavior".
void copy(u64 to, u64 from, u64 count, Direction direction, Handle stream, bool is_async) {
  if (!count) return;
  bool to_device = is_device_address(to), from_device = is_device_address(from);
  if (direction != kEitherWay && direction != 2 * from_device + to_device)
    throw Error{kInvalidValue, "the pointers do not fit the direction of the copy"};
  bytes_at(to, count), bytes_at(from, count);
  Work work = [=] { memmove(bytes_at(to, count), bytes_at(from, count), count); };
  if (is_capturing(stream)) return submit(stream, work);
  if (to_device && !find_allocation(from)) {
    if (!is_async) finish(stream);
    auto staged = std::make_shared<std::vector<u8>>((u8*)from, (u8*)from + count);
    return submit(stream, [=] { memcpy(bytes_at(to, count), staged->data(), count); });
  }
  submit(stream, work);
  if (is_async ? !find_allocation(to) || !(to_device || from_device) : !(to_device && from_device))
    finish(stream);
}

}  // namespace

bool Allocation::is_visible_to(int reader) const {
  return device == kHost || device == reader || has_peer_access(reader, device);
}

const Allocation& allocate(u64 size, int device) {
  static u64 next = range_start() + kGap;
  u64 room = device == kHost ? kMostPinned : total_memory();
  if (size > room || used[device] + size > room) throw Error{kMemoryAllocation, "out of memory"};
  void* bytes = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (bytes == MAP_FAILED) throw Error{kMemoryAllocation, "out of memory"};
  memset(bytes, kPoison, std::min(size, kMostPoison));
  u64 base = device == kHost ? (u64)bytes : next;
  if (device != kHost) next += (size / kGap + 2) * kGap;
  used[device] += size;
  return allocations[base] = {base, size, (u8*)bytes, device};
}

const Allocation* find_allocation(u64 address) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  const Allocation& found = std::prev(after)->second;
  return found.holds(address, 1) ? &found : nullptr;
}

std::string whereabouts(u64 address) {
  if (!is_device_address(address)) return "which is neither device nor pinned memory";
  auto after = allocations.upper_bound(address + kGap / 2);
  if (after != allocations.begin()) {
    const Allocation& near = std::prev(after)->second;
    if (address < near.base + near.size + kGap / 2)
      return text("at offset %lld of an allocation of %llu bytes", address - near.base, near.size);
  }
  return "which is freed or was never allocated";
}

u8* bytes_at(u64 address, u64 count) {
  const Allocation* found = find_allocation(address);
  if (found && found->holds(address, count)) return found->bytes + (address - found->base);
  if (address && !found && !is_device_address(address)) return (u8*)address;
  throw Error{kInvalidValue,
              text("%llu bytes at %#llx, %s", count, address, whereabouts(address).c_str())};
}

API Status cudaMalloc(u64* address, size_t size) {
  return call([&] {
    refuse_in_strict_capture("cudaMalloc");
    *address = size ? allocate(size, context_device()).base : 0;
  });
}

API Status cudaHostAlloc(u64* address, size_t size, u32) {
  return call([&] {
    refuse_in_strict_capture("cudaHostAlloc"), context_device();
    *address = size ? allocate(size, kHost).base : 0;
  });
}

API Status cudaFree(u64 address) {
  return call([&] { refuse_in_strict_capture("cudaFree"), release(address, false); });
}
API Status softgpuFreeAnyTime(u64 address) {
  return call([&] { release(address, false); });
}
API Status cudaFreeHost(u64 address) {
  return call([&] { refuse_in_strict_capture("cudaFreeHost"), release(address, true); });
}

API Status cudaMemGetInfo(size_t* free, size_t* total) {
  return call([&] { *total = total_memory(), *free = *total - used[current_device()]; });
}

struct PointerAttributes {
  int type, device;
  u64 on_device, on_host;
};

API Status cudaPointerGetAttributes(PointerAttributes* attributes, u64 address) {
  enum { kUnregistered, kPinned, kOnDevice, kNoDeviceId = -2 };
  return call([&] {
    context_device();
    const Allocation* found = find_allocation(address);
    if (!found) *attributes = {kUnregistered, kNoDeviceId, 0, address};
    else if (found->device == kHost) *attributes = {kPinned, current_device(), address, address};
    else *attributes = {kOnDevice, found->device, address, 0};
  });
}

API Status cudaMemcpy(u64 to, u64 from, size_t count, Direction direction) {
  return call([&] { copy(to, from, count, direction, 0, false); });
}
API Status cudaMemcpyAsync(u64 to, u64 from, size_t count, Direction direction, Handle stream) {
  return call([&] { copy(to, from, count, direction, stream, true); });
}
API Status cudaMemcpyPeerAsync(u64 to, int, u64 from, int, size_t count, Handle stream) {
  return cudaMemcpyAsync(to, from, count, kDeviceToDevice, stream);
}
API Status cudaMemcpyPeer(u64 to, int, u64 from, int, size_t count) {
  return call(
      [&] { finish_everything(), copy(to, from, count, kDeviceToDevice, 0, true), finish(0); });
}

API Status cudaMemsetAsync(u64 address, int byte, size_t count, Handle stream) {
  return call([&] {
    if (!count) return;
    if (!find_allocation(address)) throw Error{kInvalidValue, whereabouts(address)};
    bytes_at(address, count);
    submit(stream, [=] { memset(bytes_at(address, count), byte, count); });
  });
}
API Status cudaMemset(u64 address, int byte, size_t count) {
  return cudaMemsetAsync(address, byte, count, 0);
}
