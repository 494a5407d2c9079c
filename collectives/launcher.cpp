#include "launcher.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "error.hpp"
#include "gpu.hpp"

using namespace muster::collectives;
using muster::Status;
using muster::StatusCode;

namespace {

Mirrored mirrored(const muster_window_info_t& window, std::size_t offset) {
  const muster::Symmetric<char> position(window, offset);
  return {position.local(), window.peer_stride,
          window.multicast != nullptr ? position.multicast() : nullptr};
}

std::string what_happened(Status failure) {
  const std::string rank = "rank " + std::to_string(failure.late_rank());
  switch (failure.code()) {
    case StatusCode::timed_out:
      return failure.late_rank() < 0 ? "timed out" : "timed out waiting for " + rank;
    case StatusCode::aborted:
      return "was aborted";
    case StatusCode::broken:
      return "ended because a call failed on " + rank;
    case StatusCode::mismatch:
      return "differed between the ranks, or ran at the same time as another";
    default:
      return "could not use its barriers, as when two calls run at the same time";
  }
}

}  // namespace

void muster::collectives::place(Operand& operand, const muster_buffer_position_t& position) {
  require(operand.bytes <= position.bytes - position.offset, "the ", operand.name, " needs ",
          operand.bytes, " bytes, but its symmetric buffer ends after ",
          position.bytes - position.offset, ": check the count");
  operand.memory = mirrored(position.window, position.offset);
  operand.buffer = position.number;
  operand.offset = position.offset;
}

muster_all_reduce::muster_all_reduce(muster_comm_t* comm,
                                     const muster_all_reduce_options_t* options)
    : comm_(comm),
      setup_(Setup::agree(comm, options)),
      planner_(setup_.topology, setup_.options.launch_bytes, setup_.options.max_ctas),
      barriers_(reserve_barriers()),
      scratch_(comm, planner_.scratch().bytes),
      common_(common_part()),
      crossings_(planner_.default_crossings()) {
  check(muster_buffer_clear_on_reset(scratch_.get()));
  check(muster_barriers_device(barriers_.get(), &device_comm_, sizeof device_comm_));
  check(muster_barriers_status_words(barriers_.get(), &common_.failure));
}

muster_all_reduce::Barriers muster_all_reduce::reserve_barriers() const {
  muster_barriers_t* barriers = nullptr;
  std::uint64_t handle = 0;
  check(muster_comm_reserve_isolated(comm_, "all-reduce", setup_.options.max_ctas, &barriers,
                                     &handle));
  return {barriers, muster_barriers_release};
}

Launch muster_all_reduce::common_part() const {
  const muster_window_info_t& window = scratch_.position().window;
  const muster::Symmetric<char> start(window);
  const Scratch& layout = planner_.scratch();
  const muster::Symmetric<char> inbox = start + layout.inbox;
  return {.lsa_rank = info_of(comm_).lsa_rank,
          .inbox_half = layout.inbox_packs / 4 * 5,
          .inbox = {inbox.local(), inbox.peer(0), window.peer_stride},
          .ledger = start.as<Ledger>().local(),
          .doorbells = (start + layout.doorbells).as<std::uint64_t>().local(),
          .timeout = muster::Timeout::nanoseconds(setup_.options.timeout_ns),
          .staging = muster::Symmetric<char>(window, layout.staging),
          .staging_bytes = layout.staging_bytes};
}

void muster_all_reduce::locate(Operand& operand) const {
  muster_buffer_position_t position = MUSTER_BUFFER_POSITION_INITIALIZER;
  check(muster_buffer_find(comm_, operand.memory.own, &position));
  if (position.number != 0) {
    place(operand, position);
  } else if (operand.bytes != 0) {
    require_device_memory(operand, device());
  }
}

Call muster_all_reduce::check_call(const muster_all_reduce_call_t& given) const {
  return Call::check(given, planner_.data_ctas(), [this](Operand& operand) { locate(operand); });
}

muster_algorithm_t muster_all_reduce::choose(const Call& call) const {
  if (call.algorithm == MUSTER_ALGORITHM_AUTOMATIC)
    return planner_.choose(call.message(), crossings_);
  const char* objection = planner_.objection(call.algorithm, call.message());
  require(objection == nullptr, "the ", name(call.algorithm), " algorithm ", objection);
  return call.algorithm;
}

bool muster_all_reduce::fuses(const Call& call, muster_algorithm_t algorithm) const {
  Crossings crossings = crossings_;
  if (call.fuses) crossings.fused = *call.fuses ? SIZE_MAX : 0;
  return setup_.kernels.at(algorithm).fused != nullptr &&
         planner_.fuses(algorithm, call.message(), crossings, call.ctas);
}

Shape muster_all_reduce::next_launch(const Call& call, muster_algorithm_t algorithm,
                                     std::size_t skipped) const {
  Message message = call.message();
  if (fuses(call, algorithm))
    return planner_.next_launch(algorithm, message, message.bytes - skipped, call.ctas,
                                max_threads);
  message.row_bytes = 0;
  return planner_.next_launch(algorithm, message, call.input.bytes - skipped, call.ctas,
                              setup_.kernels.at(algorithm).most_threads);
}

muster_algorithm_t muster_all_reduce::query(const Call& call) const {
  const std::scoped_lock lock(mutex_);
  const muster_algorithm_t algorithm = choose(call);
  next_launch(call, algorithm, 0);  // throws if the scratch memory is too small
  return algorithm;
}

void muster_all_reduce::enqueue(const Call& call, cudaStream_t stream) {
  const std::scoped_lock lock(mutex_);
  const muster_algorithm_t algorithm = choose(call);
  require_intact();
  if (const std::uint64_t resets = info_of(comm_).resets; std::exchange(resets_, resets) != resets)
    sequence_ = 0;

  // Ranks may differ in this, since a kernel with a norm sends what one without does.
  const bool fused = call.is_usual() && fuses(call, algorithm);
  std::size_t done = 0;
  do {  // also for no elements, since the other ranks may have some
    const Shape shape = next_launch(call, algorithm, done);
    Launch launch = part_of(call, shape, done, fused);
    launch.signature = call.signature(algorithm, done, shape, sequence_);
    launch.unit = unit_of(sequence_);
    launch.inverse_unit = inverse_of(launch.unit);
    const muster_algorithm_t serving = planner_.serving(algorithm, shape);
    launch.spare_ctas = pushes(serving) ? 1 : 0;
    const Kernel& kernel = setup_.kernels.at(serving);
    const bool usual = call.is_usual() && Planner::is_usual(serving, shape);
    start(fused ? kernel.fused : kernel.for_call(usual), launch, shape.ctas + launch.spare_ctas,
          fused ? shape.threads : std::min(shape.threads, kernel.most_threads), stream);
    ++sequence_;
    done += shape.bytes;
  } while (done < call.input.bytes);

  if (fused || call.weight.bytes == 0) return;
  for (done = 0; done < call.input.bytes;) {
    const Shape shape = planner_.next_norm_launch(call.message(), call.input.bytes - done);
    const NormShape rows =
        call.is_usual() ? Planner::norm_shape(call.message(), shape) : NormShape{};
    start(find_norm_kernel(call.type, rows), part_of(call, shape, done, true), shape.ctas,
          shape.threads, stream);
    done += shape.bytes;
  }
}

Launch muster_all_reduce::part_of(const Call& call, const Shape& shape, std::size_t skipped,
                                  bool with_norm) const {
  Launch launch = common_;
  launch.type = call.type;
  launch.op = call.op;
  launch.order = static_cast<muster::Order>(setup_.options.order);
  launch.input = call.input.from(skipped);
  launch.output = call.output.from(skipped);
  launch.bytes = shape.bytes;
  launch.packs = (shape.bytes + pack_bytes - 1) / pack_bytes;
  launch.span = shape.span;
  launch.slice = shape.slice;
  if (!with_norm) return launch;
  const auto row_bytes = static_cast<std::uint32_t>(call.weight.bytes);
  launch.norm = {.residual = call.residual.memory.own + skipped,
                 .residual_output = call.residual_output.memory.own + skipped,
                 .weight = call.weight.memory.own,
                 .row_bytes = row_bytes,
                 .epsilon = call.epsilon,
                 .reciprocal_elements =
                     static_cast<float>(size_of(call.type)) / static_cast<float>(row_bytes)};
  return launch;
}

void muster_all_reduce::start(const void* kernel, Launch launch, std::uint32_t ctas,
                              std::uint32_t threads, cudaStream_t stream) {
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const bool overlaps = setup_.options.dependent_launch != 0 && setup_.has_sm90_code;
  const cudaLaunchConfig_t grid{.gridDim = dim3(ctas),
                                .blockDim = dim3(threads),
                                .stream = stream,
                                .attrs = &overlap,
                                .numAttrs = overlaps ? 1U : 0U};
  std::array<void*, 2> arguments{&launch, &device_comm_};
  check(cudaLaunchKernelExC(&grid, kernel, arguments.data()), "launch a kernel");
}

Status muster_all_reduce::status() const {
  // Kernels may keep `broken` apart in the second word, as it only follows from another failure.
  const volatile std::uint32_t* words = common_.failure;
  const std::uint32_t consequence = words[1];
  const std::uint32_t cause = words[0];
  return Status::from_bits(cause != 0 ? cause : consequence);
}

void muster_all_reduce::require_intact() const {
  if (const Status failure = status(); !failure) {
    throw error(MUSTER_ERROR_PEER, "an earlier call ", what_happened(failure),
                ". Failures are final: reset the communicator on every rank");
  }
}

Crossings muster_all_reduce::crossings() const {
  const std::scoped_lock lock(mutex_);
  return crossings_;
}

void muster_all_reduce::set_crossings(const Crossings& crossings) {
  const std::scoped_lock lock(mutex_);
  crossings_ = crossings;
}
