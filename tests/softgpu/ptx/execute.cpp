// Running a launch. Blocks run one after another, last first. Each warp runs as far as the next
// barrier before another starts, and of a warp's lanes those earliest in the code go first.
#include "program.h"

namespace {

class Scheduler {
 public:
  Scheduler(const Program& program, Warp& warp) : code_(program.code), w_(warp) {}

  // Returns when every lane has exited or waits at a barrier.
  void run() {
    try {
      for (;;) {
        if (u32 ready = w_.alive & ~w_.at_barrier & ~w_.at_collective) run_earliest(ready);
        else if (w_.at_collective) release_collective();
        else return;
      }
    } catch (Error& error) {
      error.why = text("PTX line %d: %s", code_[pc_].line, error.why.c_str());
      throw;
    }
  }

 private:
  const std::vector<Instruction>& code_;
  Warp& w_;
  u32 pc_ = 0;

  void send(u32 lanes, u32 pc) {
    each_lane(lanes, [&](int lane) { w_.pc[lane] = pc; });
  }

  u32 lanes_at(u32 lanes, u32 pc) const {
    u32 found = 0;
    for (int lane = 0; lane < 32; ++lane) found |= (u32)(w_.pc[lane] == pc) << lane;
    return found & lanes;
  }

  u32 earliest(u32 lanes) const {
    u32 pc = ~0u;
    each_lane(lanes, [&](int lane) { pc = std::min(pc, w_.pc[lane]); });
    return pc;
  }

  u32 passing(const Instruction& i) const {
    if (i.guard < 0) return kAllLanes;
    u32 lanes = 0;
    for (int lane = 0; lane < 32; ++lane) lanes |= (w_.r[i.guard].low[lane] & 1) << lane;
    return i.guard_negated ? ~lanes : lanes;
  }

  // Returns those of the lanes whose living members are all among them.
  u32 gathered(const Instruction& i, u32 lanes) const {
    u32 complete = 0;
    each_lane(lanes, [&](int lane) {
      u32 members = w_.r[i.reg].low[lane];
      if (!(members >> lane & 1))
        throw Error{kIllegalInstruction, text("lane %d is not in its mask %#x", lane, members)};
      complete |= (u32) !(members & w_.alive & ~lanes) << lane;
    });
    return complete;
  }

  void release_collective() {
    for (u32 left = w_.at_collective; left; left &= ~lanes_at(left, pc_)) {
      pc_ = earliest(left);
      if (u32 lanes = gathered(code_[pc_], lanes_at(left, pc_))) {
        code_[pc_].step(w_, lanes);
        send(lanes, pc_ + 1);
        w_.at_collective &= ~lanes;
        return;
      }
    }
    throw Error{kLaunchFailure,
                text("lanes %#x wait for members that never come", w_.at_collective)};
  }

  void run_earliest(u32 ready) {
    pc_ = earliest(ready);
    u32 active = lanes_at(ready, pc_), others = earliest(ready & ~active);
    while (active && pc_ < others) {
      const Instruction& i = code_[pc_];
      u32 lanes = active & passing(i);
      if (!lanes) {
        ++pc_;
      } else if (i.flow == Flow::kNext ||
                 (i.flow == Flow::kCollective && gathered(i, lanes) == lanes)) {
        i.step(w_, lanes);
        ++pc_;
      } else if (i.flow == Flow::kBranch && lanes == active) {
        pc_ = i.target;
      } else {
        send(active, pc_ + 1);
        return divert(i, lanes);
      }
    }
    send(active, pc_);
  }

  void divert(const Instruction& i, u32 lanes) {
    u32* link = w_.r[i.reg].low;
    switch (i.flow) {
      case Flow::kCall: each_lane(lanes, [&](int lane) { link[lane] = pc_ + 1; }); [[fallthrough]];
      case Flow::kBranch: return send(lanes, i.target);
      case Flow::kReturn: return each_lane(lanes, [&](int lane) { w_.pc[lane] = link[lane]; });
      case Flow::kExit: w_.alive &= ~lanes; return;
      case Flow::kBarrier: w_.at_barrier |= lanes; return;
      default: w_.at_collective |= lanes, send(lanes, pc_);
    }
  }
};

void broadcast(Register& r, u64 value) {
  for (int lane = 0; lane < 32; ++lane) r.set<u64>(lane, value);
}

u32 coordinate(u64 index, const u32* extents, int axis) {
  for (int inner = 0; inner < axis; ++inner) index /= extents[inner];
  return index % extents[axis];
}

}  // namespace

void execute(const Launch& launch) {
  const Program& program = *launch.program;
  u32 threads = launch.block[0] * launch.block[1] * launch.block[2], count = (threads + 31) / 32;
  u32 frame_bytes = (program.frame_bytes + 15) & ~15;

  // Without a barrier, the warps take turns with one set of registers.
  static std::vector<Register>& registers = *new std::vector<Register>;
  size_t sets = program.has_barrier ? count : 1;
  registers.resize(std::max(registers.size(), sets * program.registers));
  for (size_t set = 0; set < sets; ++set) {
    Register* r = &registers[set * program.registers];
    for (auto [value, reg] : program.constants) broadcast(r[reg], value);
    for (int axis = 0; axis < 3; ++axis)
      broadcast(r[kNtid + axis], launch.block[axis]),
          broadcast(r[kNctaid + axis], launch.grid[axis]);
    for (int lane = 0; lane < 32; ++lane) r[kLaneId].low[lane] = lane;
  }

  std::vector<u8> frames(count * 32 * frame_bytes, kPoison), arguments = launch.arguments;
  std::vector<u8> shared, dynamic_shared;
  std::vector<Register> thread_ids(3 * count);
  for (u32 thread = 0; thread < threads; ++thread)
    for (int axis = 0; axis < 3; ++axis)
      thread_ids[thread / 32 * 3 + axis].low[thread % 32] = coordinate(thread, launch.block, axis);

  std::vector<Warp> warps(count);
  u64 ends = launch.end_blocks;
  u64 blocks = (u64)launch.grid[0] * launch.grid[1] * launch.grid[2];
  for (u64 block = blocks; block--;) {
    if (ends && block >= ends && block + ends < blocks) block = ends - 1;
    shared.assign(launch.entry->shared_bytes, kPoison);
    dynamic_shared.assign(launch.dynamic_shared, kPoison);
    for (bool is_first = true, waits = true; waits; is_first = false) {
      waits = false;
      for (u32 number = 0; number < count; ++number) {
        Warp& w = warps[number];
        if (is_first) {
          w = {.r = &registers[number % sets * program.registers],
               .alive = kAllLanes >> (32 - std::min(32u, threads - 32 * number)),
               .frames = frames.data() + number * 32 * frame_bytes,
               .frame_bytes = frame_bytes,
               .shared = shared,
               .dynamic_shared = dynamic_shared,
               .arguments = arguments,
               .device = launch.device};
          std::fill_n(w.pc, 32, launch.entry->start);
          std::copy_n(&thread_ids[3 * number], 3, w.r + kTid);
          for (int axis = 0; axis < 3; ++axis)
            broadcast(w.r[kCtaid + axis], coordinate(block, launch.grid, axis));
        }
        w.at_barrier = 0;
        try {
          Scheduler(program, w).run();
        } catch (Error& error) {
          error.why = text("%s, block %llu, warp %u, %s", launch.entry->name.c_str(), block, number,
                           error.why.c_str());
          throw;
        }
        waits |= w.alive != 0;
      }
    }
  }
}
