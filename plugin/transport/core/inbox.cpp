#include "core/inbox.hpp"

namespace muster::transport {

bool Inbox::accept(const Message& message, std::unique_ptr<Payload> payload) {
  if (message.number - landed_ >= window || slot(message.number)) return false;
  slot(message.number).emplace(Entry{message, std::move(payload)});
  ++count_;
  return true;
}

void Inbox::advance() {
  while (apply_next() || fetch_next()) {
  }
}

bool Inbox::fetch_next() {
  if (fetched_ - landed_ == window || !slot(fetched_)) return false;
  Entry& entry = *slot(fetched_);
  const Message& message = entry.message;
  if (carries_data(message.kind) && message.size > 0) {
    if (!share_.has_room()) return false;
    Extent target = message.kind == Kind::reply || message.kind == Kind::last_reply
                        ? regions_.local_for_reply(message.place, message.size)
                        : regions_.local(message.place, message.size, "the target of a put");
    Memory& memory = *target.region->memory;
    std::optional<Buffer> buffer = memory.reserve(target.address, message.size);
    if (!buffer) return false;
    // To fetch in place is to write, so it cannot run ahead.
    if (!buffer->is_staging() && (applied_ < fetched_ || !may_use(memory))) return false;
    share_.take(message.size);
    entry.target = std::move(target);
    entry.buffer = std::move(*buffer);
    entry.payload->fetch(entry.buffer.bytes().data(), entry.transfer);
  }
  entry.payload.reset();
  ++fetched_;
  return true;
}

bool Inbox::apply_next() {
  if (applied_ == fetched_) return false;
  Entry& entry = *slot(applied_);
  has_failed_ = entry.transfer == Transfer::failed;
  if (entry.transfer != Transfer::done) return false;
  if (entry.target.region && !entry.is_written) {
    Memory& memory = *entry.target.region->memory;
    if (!may_use(memory)) return false;
    queued(entry, memory, memory.write(entry.target.address, entry.buffer));
    entry.is_written = true;
  }
  if (entry.message.kind == Kind::put_signal && !apply_signal(entry)) return false;
  ++applied_;
  return true;
}

bool Inbox::apply_signal(Entry& entry) {
  const Message& message = entry.message;
  // A last signal that nobody waits for, such as a returned credit, may race with the teardown.
  if (regions_.is_retired(message.second_place.region)) return true;
  Extent word = regions_.local_signal(message.second_place);
  Region& region = *word.region;
  if (!may_use(*region.memory)) return false;
  SignalCache* cache = region.signal_cache ? &*region.signal_cache : nullptr;
  queued(entry, *region.memory, region.memory->signal(word.address, message.value, cache));
  entry.signal = std::move(word);
  return true;
}

/// A memory keeps order only within itself, so a change of memory waits for the last one's work.
bool Inbox::may_use(const Memory& memory) const {
  return &memory == last_memory_ || last_ticket_.done();
}

void Inbox::queued(Entry& entry, const Memory& memory, Ticket ticket) {
  last_memory_ = &memory;
  last_ticket_ = entry.ticket = ticket;
}

std::optional<Message> Inbox::take_landed() {
  if (landed_ == applied_ || !slot(landed_)->ticket.done()) return std::nullopt;
  std::optional<Entry>& entry = slot(landed_++);
  const Message message = entry->message;
  share_.give_back(entry->buffer.bytes().size());
  entry.reset();
  --count_;
  return message;
}

void Inbox::drop() {
  if (is_empty()) return;
  for (std::optional<Entry>& entry : slots_) {
    if (entry && entry->transfer != Transfer::busy && entry->ticket.done()) {
      entry.reset();
      --count_;
    }
  }
}

}  // namespace muster::transport
