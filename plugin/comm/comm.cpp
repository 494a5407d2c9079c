#include "comm.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <functional>
#include <iterator>
#include <span>
#include <utility>

#include "device.hpp"
#include "periodic.hpp"

using muster::detail::Attachment;
using namespace muster::host;

namespace {

/// Does the work now, and returns a function that throws whatever it threw.
auto outcome_of(const std::function<void()>& work) {
  std::exception_ptr failure;
  try {
    work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  return [failure] {
    if (failure) std::rethrow_exception(failure);
  };
}

}  // namespace

muster_comm::muster_comm(ncclComm_t nccl, const muster_config_t* config) : nccl_(nccl) {
  try {
    settings_ = Settings::parse(config);  // for the stall settings of attach itself
  } catch (const Failure&) {
    settings_ = Settings::parse(nullptr);  // attach reports it, to every rank
  }
}

muster_comm::~muster_comm() {
  if (nccl_watcher_.joinable()) {
    look_for_nccl();
  } else if (nccl_.state() == Nccl::State::out_of_step) {
    // Attaching failed within NCCL, perhaps because ncclCommAbort is running right now.
    nccl_.decline_to(Nccl::State::abandoned);
  }
}

void muster_comm::attach(const muster_config_t* config) {
  exchange_.emplace(nccl_);
  Exchange::Fact gpu{};
  StatisticsSettings asked;
  exchange_->agree("attach", [&] {
    settings_ = Settings::parse(config);
    require_nccl_version(settings_.config.nccl_version, "the program");
    position_ = nccl_.position(settings_.config.gin);
    sizes_ = Plan::make(settings_, position_);
    if (position_.gin != MUSTER_GIN_NONE) admit_backend(nccl_.properties().railedGinType, sizes_);
    gpu = Residency::describe(device());
    asked = StatisticsSettings::parse(std::getenv("MUSTER_STATISTICS"),
                                      std::getenv("MUSTER_STATISTICS_FOLDER"));
    return settings_.terms();
  });
  residency_.emplace(device(), gpu, exchange_->collect("attach", gpu));

  const muster_config_t& agreed = settings_.config;
  multimem_ = agreed.multimem != 0 && nccl_.properties().multimemSupport && position_.lsa_size > 1;
  next_pool_signal_ = sizes_.first_pool_signal;
  barriers_.emplace_back(*this, nccl_, *exchange_, sizes_, multimem_);

  // These calls may wait for the device, so they lie between two barriers among the hosts, where no
  // rank that shares the GPU has a kernel spinning. A failure waits for the next exchange.
  const auto loaded = outcome_of([&] {
    monitor_.emplace(muster_monitor::Owner::comm, subject("", agreed.barriers),
                     agreed.stall_seconds, agreed.print_stalls != 0);
    barriers_.front().use_image(muster_barriers::allocate_image(monitor_->remains(), sizes_));
    stream_barrier_.emplace();
    if (position_.gin != MUSTER_GIN_NONE)
      signal_reset_.emplace(sizes_.reset_signal, agreed.gin_contexts);
  });

  own_device_comm_.emplace(nccl_, NCCL_VERSION_CODE, agreed, position_.gin, sizes_.signals,
                           multimem_);
  if (agreed.nccl_version != NCCL_VERSION_CODE) {
    callers_device_comm_.emplace(nccl_, agreed.nccl_version, agreed, position_.gin, sizes_.signals,
                                 multimem_);
  }
  std::jthread watcher;
  exchange_->agree("attach", [&] {
    loaded();
    if (position_.gin != MUSTER_GIN_NONE)
      backend_ = &admit_backend(own_device_comm_->backend_type(), sizes_);
    publish();
    statistics_.emplace(device(), position_.size);
    statistics_->add("", agreed.barriers, own_barriers().table_word());
    statistics_->enable(asked.enabled);
    scribe_.emplace(Scribe::Author{exchange_->id(), position_.rank, position_.size}, *monitor_,
                    *statistics_, asked.folder);
    neighbours_.emplace(exchange_->id(), device());
    monitor_->join_siblings(exchange_->id());
    watcher = periodically([this] {
      if (nccl_.may_be_called() && !exchange_->witness().seems_enrolled()) lose_nccl();
    });
    return std::vector<Term>{};
  });
  nccl_watcher_ = std::move(watcher);
}

const Backend& muster_comm::admit_backend(int type, const Plan& sizes) const {
  const muster_config_t& config = settings_.config;
  const Backend& backend = Backend::known_to("libmuster", NCCL_VERSION_CODE, type);
  Backend::known_to("the program", config.nccl_version, type);
  backend.require_strong_signals(config.gin_strong_signals != 0);
  const int limit = backend.most_signals(std::min(NCCL_VERSION_CODE, config.nccl_version));
  require_signals_fit(settings_, position_, sizes, limit, backend.name);
  return backend;
}

void muster_comm::look_for_nccl() const {
  if (nccl_.may_be_called() && !exchange_->witness().is_enrolled()) lose_nccl();
}

void muster_comm::lose_nccl() const {
  nccl_.decline_to(Nccl::State::destroyed);
  // NCCL frees a process's ranks one after another, and in between waits for the others' kernels.
  monitor_->abort_siblings();
}

void muster_comm::require_nccl(const char* action) const {
  require(nccl_.may_be_called() && exchange_->witness().seems_enrolled(), "cannot ", action,
          ": NCCL's communicator has been destroyed or aborted. Attach to a new one");
}

Participant muster_comm::participant(const char* action) {
  if (exchange_) {
    look_for_nccl();
    require_nccl(action);
  }
  if (nccl_.state() == Nccl::State::out_of_step) {
    throw Failure(MUSTER_ERROR_NCCL, "cannot ", action,
                  ": an earlier collective call stopped halfway. Abort NCCL's communicator, and "
                  "attach to a new one");
  }
  const ncclCommProperties_t& facts = nccl_.properties();
  const bool crosses_rails = facts.ginType != NCCL_GIN_TYPE_NONE;
  // NCCL makes its connections during the first call.
  return {&nccl_, monitor_ ? &*monitor_ : nullptr, settings_.config.stall_seconds,
          settings_.config.print_stalls != 0,
          exchange_ ? "" : rail_advice(facts.nRanks, facts.nLsaTeams, crosses_rails)};
}

muster::detail::Topology muster_comm::topology(int barriers,
                                               muster::detail::MonitorPage* page) const {
  const muster_config_t& config = settings_.config;
  const bool has_gin = position_.gin != MUSTER_GIN_NONE;
  return {.rank = position_.rank,
          .size = position_.size,
          .lsa_rank = position_.rank % position_.lsa_size,
          .lsa_size = position_.lsa_size,
          .gin_contexts = has_gin ? config.gin_contexts : 0,
          .gin_signals = has_gin ? config.gin_signals : 0,
          .gin_fan_out = config.gin_fan_out,
          .barriers = barriers,
          .monitor = page};
}

Subject muster_comm::subject(const char* name, int barriers) const {
  const muster::detail::Topology limits = topology(barriers, nullptr);
  return {.rank = limits.rank,
          .name = name,
          .barriers = static_cast<std::uint32_t>(barriers),
          .ranks = limits.size,
          .gin_contexts = limits.gin_contexts,
          .gin_signals = limits.gin_signals,
          .final_timeouts = settings_.config.final_timeouts != 0,
          .grid_barriers =
              static_cast<std::uint32_t>(*name == 0 ? settings_.config.grid_barriers
                                                    : settings_.reserved_grid_barriers(barriers)),
          .gin_compact = settings_.config.gin_compact != 0};
}

void muster_comm::publish() {
  device_nccl_ = prepare_for_kernels(*own_device_comm_, device(), position_.gin != MUSTER_GIN_NONE,
                                     *monitor_->page(), signal_shadows_);

  muster_barriers& own = barriers_.front();
  const Plan plan = Plan::make(settings_, position_, own.storage());
  const muster::detail::Topology place = topology(plan.barriers, monitor_->page());
  own.publish(plan, place, settings_.config.final_timeouts != 0 ? own.make_notice(place) : nullptr,
              device_nccl_);
  const bool serves_put_fence =
      backend_ != nullptr && backend_->serves_put_fence(settings_.config.gin_strong_signals != 0);
  stream_barrier_->connect(commons_of(own.attachment()), plan.stream, device_nccl_,
                           serves_put_fence);
}

muster_barriers& muster_comm::reserve(const char* name, int count) {
  const char* action = "reserve barriers";
  const auto plan = [&](const muster_window_info_t& storage) {
    return Plan::reserve(settings_, position_, sizes_, count, next_pool_signal_, storage);
  };
  // The terms first, so that ranks which differ hear of that, and not of what follows from it.
  exchange_->agree(action, [&] { return reservation_terms(name, count); });
  monitor_->ledger().require_room(name, count);
  const Plan sizes = plan({});

  std::list<muster_barriers> made;
  muster_barriers& barriers = made.emplace_back(*this, nccl_, *exchange_, sizes, multimem_);
  muster::detail::MonitorPage* page = nullptr;
  const auto allocated = outcome_of([&] {
    page = monitor_->remains().new_page();
    barriers.use_image(muster_barriers::allocate_image(monitor_->remains(), sizes));
  });
  neighbours_->meet(nccl_, action);
  exchange_->agree(action, [&] {
    allocated();
    barriers.publish(plan(barriers.storage()), topology(count, page),
                     commons_of(own_barriers().attachment()).notice, device_nccl_);
    statistics_->add(name, count, barriers.table_word());
    return std::vector<Term>{};
  });
  monitor_->ledger().add(*page, subject(name, count));
  next_pool_signal_ = sizes.signals;
  barriers_.splice(barriers_.end(), made);
  return barriers;
}

Lodging muster_comm::find_lodging(const Plan& sizes) {
  {
    const std::scoped_lock lock(isolated_mutex_);
    if (!vacancies_.empty()) {  // all images of isolated barriers have one size
      const Lodging vacant = vacancies_.back();
      vacancies_.pop_back();
      *vacant.status_words = {};
      return vacant;
    }
  }
  Remains& remains = monitor_->remains();
  return {remains.new_page(), muster_barriers::allocate_image(remains, sizes),
          remains.new_status_words()};
}

muster_barriers& muster_comm::reserve_isolated(const char* name, int count) {
  const char* action = "reserve isolated barriers";
  exchange_->agree(action, [&] { return reservation_terms(name, count); });
  monitor_->ledger().require_room(count);
  const Plan sizes = Plan::isolate(settings_, position_, count);
  const muster_config_t& config = settings_.config;
  const int contexts = sizes.signals > 0 ? config.gin_contexts : 0;
  if (contexts > 0) admit_backend(nccl_.properties().railedGinType, sizes);

  std::list<muster_barriers> made;
  muster_barriers& barriers = made.emplace_back(*this, nccl_, *exchange_, sizes, multimem_);
  Isolation& own = barriers.isolation.emplace();
  own.number = ++isolated_made_;
  const auto allocated = outcome_of([&] {
    own.lodging = find_lodging(sizes);
    barriers.use_image(own.lodging.image);
    if (contexts > 0) own.signal_reset.emplace(sizes.reset_signal, contexts);
  });
  if (contexts > 0)
    own.network.emplace(nccl_, NCCL_VERSION_CODE, config, position_.gin, sizes.signals, multimem_);
  neighbours_->meet(nccl_, action);
  exchange_->agree(action, [&] {
    allocated();
    if (own.network) admit_backend(own.network->backend_type(), sizes);
    own.nccl = own.network ? prepare_for_kernels(*own.network, device(), true, *monitor_->page(),
                                                 own.signal_shadows)
                           : device_nccl_;
    muster::detail::Topology place = topology(count, own.lodging.page);
    place.gin_contexts = contexts;
    place.gin_signals = 0;
    barriers.publish(Plan::isolate(settings_, position_, count, barriers.storage()), place,
                     barriers.make_notice(place), own.nccl);
    statistics_->add(name, count, barriers.table_word());
    return std::vector<Term>{};
  });
  monitor_->ledger().add(*own.lodging.page, {.rank = position_.rank,
                                             .name = name,
                                             .barriers = static_cast<std::uint32_t>(count),
                                             .ranks = position_.size,
                                             .gin_contexts = contexts,
                                             .final_timeouts = true,
                                             .isolated = true,
                                             .gin_compact = config.gin_compact != 0});
  const std::scoped_lock lock(isolated_mutex_);
  isolated_.splice(isolated_.end(), made);
  return barriers;
}

void muster_comm::release(muster_barriers& isolated) {
  look_for_nccl();
  statistics_->remove(isolated.table_word());
  std::list<muster_barriers> gone;  // destroyed after the lock is released
  const std::scoped_lock lock(isolated_mutex_);
  vacancies_.push_back(isolated.isolation->lodging);
  monitor_->ledger().retire(*vacancies_.back().page);
  gone.splice(gone.end(), isolated_,
              std::ranges::find(isolated_, &isolated, [](auto& any) { return &any; }));
}

void muster_comm::gather(const std::int64_t* values, std::size_t count, std::int64_t* all) {
  const char* action = "gather values";
  neighbours_->meet(nccl_, action);
  exchange_->agree(action, [&] {
    require(count <= INT32_MAX, "count is ", count, ", too many to gather on the host");
    require(count == 0 || values != nullptr, "the argument 'values' is null");
    require(count == 0 || all != nullptr, "the argument 'all' is null");
    return std::vector<Term>{{"their count", static_cast<std::int64_t>(count)}};
  });
  exchange_->collect(action, std::span(values, count), all);
}

void muster_comm::drain(SignalReset& signals, const ncclDevComm& nccl, const char* action) {
  exchange_->agree(action, [&] {
    signals.drain(exchange_->stream(), nccl, monitor_->page());
    if (monitor_->ledger().is_aborted())
      throw Failure(MUSTER_ERROR_ABORTED, "cannot ", action, ": it was aborted");
    return std::vector<Term>{};
  });
}

void muster_comm::drain_isolated(const char* action) {
  constexpr std::int64_t none = INT64_MAX;
  for (auto next = isolated_.begin();;) {
    // Each rank offers the first that it has not dealt with, and skips those that another lacks.
    const std::int64_t mine = next != isolated_.end() ? next->isolation->number : none;
    const std::vector<Exchange::Fact> offers = exchange_->collect(action, {mine, 0});
    const auto [least, most] = std::ranges::minmax(offers);
    if (most[0] == none) return;
    if (least == most) drain(*next->isolation->signal_reset, next->isolation->nccl, action);
    if (least == most || mine < most[0]) ++next;
  }
}

void muster_comm::reset() {
  const char* action = "reset";
  const auto step = [&](const std::function<void()>& work) {
    exchange_->agree(action, [&] {
      work();
      return std::vector<Term>{};
    });
  };
  wait_for_device(/*spare_captures=*/false);
  const unsigned aborts = monitor_->ledger().abort_calls();
  neighbours_->meet(nccl_, action);
  step([&] {
    if (!has_foreign_contexts_) return;
    throw Failure(MUSTER_ERROR_UNSUPPORTED,
                  "cannot reset: this program's CUDA C++ kernels were built against NCCL ",
                  dotted(settings_.config.nccl_version), " and libmuster against ",
                  dotted(NCCL_VERSION_CODE),
                  ", so it cannot reach their GIN signals. Build both "
                  "against one NCCL, or attach a new Comm in place of resetting this one");
  });
  monitor_->ledger().lift_abort(aborts);
  const std::scoped_lock lock(isolated_mutex_);
  if (signal_reset_) {
    drain(*signal_reset_, device_nccl_, action);
    if (isolated_made_ > 0 && position_.size > position_.lsa_size) drain_isolated(action);
  }
  step([&] { wipe(); });
}

void muster_comm::wipe() {
  cudaStream_t stream = exchange_->stream();
  for (const muster_barriers& barriers : barriers_) barriers.clear();
  for (const muster_barriers& barriers : isolated_) barriers.clear();
  if (signal_reset_) signal_reset_->clear(stream, device_nccl_);
  {
    const std::scoped_lock lock(buffers_mutex_);
    for (const auto& [window, buffer] : buffers_) {
      if (!buffer->clears_on_reset) continue;
      check(cudaMemsetAsync(buffer->window.data(), 0, buffer->bytes, stream), "zero a buffer");
    }
  }
  monitor_->ledger().wipe();
  stream_barrier_->take_status();
  ++resets_;
}

muster_comm_info_t muster_comm::info() const {
  const muster::detail::Topology& topology = own_barriers().attachment().topology;
  return {.struct_size = sizeof(muster_comm_info_t),
          .rank = topology.rank,
          .size = topology.size,
          .lsa_rank = topology.lsa_rank,
          .lsa_size = topology.lsa_size,
          .cuda_device = device(),
          .barriers = topology.barriers,
          .multimem = multimem_ ? 1 : 0,
          .gin = position_.gin,
          .gin_backend = backend_ != nullptr ? backend_->type : 0,
          .gin_contexts = topology.gin_contexts,
          .device_handle = own_barriers().device_handle(),
          .monitor = &*monitor_,
          .resets = resets_,
          .ranks_on_gpu = residency_->sharers(),
          .sms = residency_->sms()};
}

muster_window_info_t muster_comm::describe(ncclWindow_t window) const {
  require_nccl("describe a window");
  const std::scoped_lock lock(buffers_mutex_);
  const auto buffer = buffers_.find(window);
  return buffer != buffers_.end() ? buffer->second->info
                                  : describe_window(nccl_, window, multimem_);
}

std::size_t muster_comm::buffer_count() const {
  const std::scoped_lock lock(buffers_mutex_);
  return buffers_.size();
}

std::size_t muster_comm::isolated_count() const {
  const std::scoped_lock lock(isolated_mutex_);
  return isolated_.size();
}

muster_buffer_position_t muster_comm::find_buffer(const void* address) const {
  require_nccl("find a buffer");
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  const std::scoped_lock lock(buffers_mutex_);
  const auto above = buffers_by_address_.upper_bound(at);
  if (above == buffers_by_address_.begin()) return MUSTER_BUFFER_POSITION_INITIALIZER;
  const auto [start, buffer] = *std::prev(above);
  if (at - start >= buffer->bytes) return MUSTER_BUFFER_POSITION_INITIALIZER;
  return {sizeof(muster_buffer_position_t), buffer->info, at - start, buffer->bytes,
          buffer->number};
}

void muster_comm::enqueue_barrier(cudaStream_t stream,
                                  const muster_stream_options_t& options) const {
  require_nccl("enqueue a stream barrier");
  stream_barrier_->enqueue(stream, options);
  // NCCL gives each device communicator GIN contexts of its own, and lays out both for one version
  // of its headers. So the library's kernel can neither share the caller's nor drive them.
  if (options.fence == MUSTER_FENCE_NONE || !owes_fence_warning_ ||
      !owes_fence_warning_.exchange(false)) {
    return;
  }
  std::fprintf(stderr,
               "muster: rank %d: stream barriers do not fence the puts and gets of this program's "
               "CUDA C++ kernels, which were built against NCCL %s and so use other GIN contexts "
               "than libmuster, built against %s. Build both against one NCCL, or end those "
               "kernels with a fenced Barrier and give the stream barrier Fence::none\n",
               position_.rank, dotted(settings_.config.nccl_version).c_str(),
               dotted(NCCL_VERSION_CODE).c_str());
}

void muster_comm::copy_device_comm(const muster_barriers& barriers, void* destination,
                                   std::size_t size) const {
  if (barriers.isolation) {
    require(size == sizeof(Attachment) + sizeof(ncclDevComm), "a muster::DeviceComm of isolated ",
            "barriers cannot have ", size, " bytes: pass its sizeof, and build against NCCL ",
            dotted(NCCL_VERSION_CODE), " as libmuster was");
    std::memcpy(destination, &barriers.attachment(), sizeof(Attachment));
    std::memcpy(static_cast<char*>(destination) + sizeof(Attachment), &barriers.isolation->nccl,
                sizeof(ncclDevComm));
    return;
  }
  const auto nccl = callers_device_comm_ ? std::span<const std::byte>(callers_device_comm_->bytes())
                                         : std::as_bytes(std::span(&device_nccl_, 1));
  require(callers_device_comm_
              ? size > sizeof(Attachment) && size - sizeof(Attachment) <= nccl.size()
              : size == sizeof(Attachment) + sizeof device_nccl_,
          "a muster::DeviceComm cannot have ", size, " bytes: pass its sizeof");
  std::memcpy(destination, &barriers.attachment(), sizeof(Attachment));
  std::memcpy(static_cast<char*>(destination) + sizeof(Attachment), nccl.data(),
              size - sizeof(Attachment));
  if (callers_device_comm_ && position_.gin != MUSTER_GIN_NONE &&
      !has_foreign_contexts_.exchange(true)) {
    owes_fence_warning_ = true;
  }
}

muster_buffer::muster_buffer(muster_comm& owner, std::size_t size)
    : comm(owner),
      window(owner.nccl_, *owner.exchange_, size),
      bytes(size),
      number(++owner.buffers_made_),
      info(window.describe(owner.multimem_)) {
  const std::scoped_lock lock(comm.buffers_mutex_);
  comm.buffers_.emplace(window.get(), this);
  for (const std::uintptr_t start : starts()) comm.buffers_by_address_.emplace(start, this);
}

muster_buffer::~muster_buffer() {
  comm.look_for_nccl();
  const std::scoped_lock lock(comm.buffers_mutex_);
  comm.buffers_.erase(window.get());
  for (const std::uintptr_t start : starts()) comm.buffers_by_address_.erase(start);
}

std::array<std::uintptr_t, 2> muster_buffer::starts() const {
  return {reinterpret_cast<std::uintptr_t>(window.data()),
          reinterpret_cast<std::uintptr_t>(info.first_peer) + info.lsa_rank * info.peer_stride};
}
