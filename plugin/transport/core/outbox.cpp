#include "core/outbox.hpp"

#include <algorithm>
#include <utility>

namespace muster::transport {
namespace {

/// The kind that carries the same data and says nothing else.
Kind plain(Kind kind) {
  if (kind == Kind::put_signal) return Kind::put;
  if (kind == Kind::last_reply) return Kind::reply;
  return kind;
}

/// Never leaves a tail of one byte, which is the slowest thing to write to a GPU.
std::size_t next_chunk_size(std::uint64_t left) {
  return left == max_chunk + 1 ? max_chunk / 2 : std::min<std::uint64_t>(left, max_chunk);
}

bool is_plain_data(Kind kind) { return kind == Kind::put || kind == Kind::reply; }

}  // namespace

void Outbox::post(const Message& message, Extent source, Completion completion) {
  operations_.push_back({message, std::move(source), std::move(completion)});
}

void Outbox::read() {
  while (!operations_.empty() && reading_.size() < window) {
    Operation& operation = operations_.front();
    Packet packet{operation.message};
    if (operation.source.region) {
      if (!read_chunk(operation, packet)) return;
      if (operation.message.size > 0) {
        packet.message.kind = plain(packet.message.kind);
        reading_.push_back(std::move(packet));
        continue;
      }
    }
    packet.completion = std::move(operation.completion);
    reading_.push_back(std::move(packet));
    operations_.pop_front();
  }
}

bool Outbox::read_chunk(Operation& operation, Packet& packet) {
  if (!share_.has_room()) return false;
  const std::size_t size = next_chunk_size(operation.message.size);
  auto reading = operation.source.region->memory->read(operation.source.address, size);
  if (!reading) return false;
  share_.take(size);
  packet.message.size = size;
  packet.source = operation.source.region;
  packet.data = std::move(*reading);
  operation.source.address += size;
  operation.message.place.offset += size;
  operation.message.size -= size;
  return true;
}

void Outbox::send(std::uint64_t landed) {
  while (window_has_room()) {
    if (!held_.empty() && held_.front().pulls_before <= pulls_finished_) {
      transmit_first(held_, landed);
      continue;
    }
    if (reading_.empty() || !reading_.front().data.ticket.done()) return;
    Packet& packet = reading_.front();
    const bool follows_pull = is_pulled(packet) || pulls_finished_ < pulls_started_;
    if (follows_pull && !is_plain_data(packet.message.kind)) {
      hold_back(packet);
      if (!packet.source) {
        reading_.pop_front();
        continue;
      }
    }
    transmit_first(reading_, landed);
  }
}

/// Splits off and holds all that the packet says, and leaves it only its data.
void Outbox::hold_back(Packet& packet) {
  Packet& held = held_.emplace_back(Packet{packet.message, std::move(packet.completion)});
  held.pulls_before = pulls_started_ + (is_pulled(packet) ? 1 : 0);
  if (packet.source) held.message.size = 0;
  packet.message.kind = plain(packet.message.kind);
}

void Outbox::transmit_first(std::list<Packet>& queue, std::uint64_t landed) {
  sending_.splice(sending_.end(), queue, queue.begin());
  Packet& packet = sending_.back();
  if (packet.message.kind != Kind::ack) packet.message.number = numbered_++;
  packet.message.sender = route_.rank;
  packet.message.acknowledged = reported_landed_ = landed;
  packet.header = encode(packet.message, route_.peer_key);
  if (is_pulled(packet)) ++pulls_started_;
  route_.network.send(route_.peer, packet.header, packet.data.buffer.bytes(),
                      is_pulled(packet) ? Delivery::pull : Delivery::push, packet.transfer);
}

void Outbox::acknowledge(std::uint64_t landed, std::uint64_t threshold) {
  if (landed - reported_landed_ < threshold) return;
  std::list<Packet> ack(1);
  transmit_first(ack, landed);
}

bool Outbox::retire() {
  bool is_healthy = true;
  for (; !sending_.empty(); sending_.pop_front()) {
    Packet& packet = sending_.front();
    if (packet.transfer == Transfer::busy || !packet.data.ticket.done()) break;
    if (packet.transfer == Transfer::failed) is_healthy = false;
    if (is_pulled(packet)) ++pulls_finished_;
    share_.give_back(packet.data.buffer.bytes().size());
  }
  return is_healthy;
}

void Outbox::on_acknowledged(std::uint64_t count) {
  if (count <= numbered_) acknowledged_ = std::max(acknowledged_, count);
}

void Outbox::drop() {
  operations_.clear();
  held_.clear();
  // The device or the network may still be using these buffers.
  sending_.splice(sending_.end(), reading_);
  for (Packet& packet : sending_) packet.completion.reset();
}

}  // namespace muster::transport
