#include "broker/server/cm_service.h"

#include "os/random.h"
#include "os/unix_socket.h"

namespace weft::broker {
namespace {

constexpr size_t kMaxEndpointsPerClient = size_t{1} << 18;
constexpr size_t kSuggestedPorts = 32;
constexpr size_t kEndpointsPerPage = 256;
constexpr uint64_t kBrokersHandles = uint64_t{1} << 63;

const char* name_of(cm::State state) {
  switch (state) {
    case cm::State::kRequestSent:
    case cm::State::kReplyReceived: return "connecting";
    case cm::State::kRequestReceived: return "requested";
    case cm::State::kReplySent: return "accepting";
    case cm::State::kEstablished: return "established";
    case cm::State::kDisconnectSent: return "disconnecting";
    case cm::State::kDisconnectReceived: return "disconnected";
    case cm::State::kTimewait: return "timewait";
    default: return "closed";
  }
}

// The source is this end.
wire::RequestAddresses addresses_seen_by(const cm::Record& connection) {
  wire::RequestAddresses ends =
      wire::read_addresses(connection.request).value_or(wire::RequestAddresses{});
  if (!connection.active) {
    std::swap(ends.source, ends.destination);
    std::swap(ends.source_port, ends.destination_port);
  }
  return ends;
}

void summarise_connection(const cm::Record& connection, EndpointSummary& summary) {
  const wire::RequestAddresses ends = addresses_seen_by(connection);
  if (!connection.active) {
    summary.port_space = name_of(ends.space);
    summary.local_port = ends.source_port;
  }
  summary.state = name_of(connection.state);
  summary.local_address = ends.source;
  summary.remote_address = ends.destination;
  summary.remote_port = ends.destination_port;
  summary.local_qpn = connection.local_qpn();
  summary.remote_qpn = connection.peer_qpn();
}

}  // namespace

CmService::CmService(os::Poller& poller, uint64_t tag)
    : poller_(poller),
      tag_(tag),
      machine_([] { return static_cast<uint32_t>(os::unpredictable_number()); }),
      last_handle_(kBrokersHandles | os::unpredictable_number() >> 2) {}

void CmService::set_topology(fabric::Topology topology) {
  topology_ = std::move(topology);
  for (auto& [client, session] : sessions_) {
    session.outbox.add(encode(EndpointEvent{}));
    unflushed_.insert(&session);
  }
}

void CmService::attach(Client& client, const AttachCm& request, os::Fd event_socket) {
  auto capture = request.capture_file.empty()
                     ? nullptr
                     : std::make_shared<net::CaptureFile>(request.capture_file);
  const auto [entry, is_new] =
      sessions_.try_emplace(&client, client, std::move(event_socket), poller_, tag_);
  if (!is_new) os::fail(EPROTO, "already attached");
  entry->second.capture = std::move(capture);
}

void CmService::detach(const Client& client) {
  const auto entry = sessions_.find(&client);
  if (entry == sessions_.end()) return;
  Session& session = entry->second;
  while (!session.endpoints.empty()) release(endpoints_.at(session.endpoints.begin()->second));
  unflushed_.erase(&session);
  sessions_.erase(entry);
  pump();
}

CmService::Session& CmService::session_of(const Client& client) {
  const auto entry = sessions_.find(&client);
  if (entry == sessions_.end()) os::fail(EPROTO, "not attached");
  return entry->second;
}

CmService::Endpoint* CmService::find(const Client& client, Handle handle) {
  const Session& session = session_of(client);
  const auto entry = session.endpoints.find(handle);
  return entry != session.endpoints.end() ? &endpoints_.at(entry->second) : nullptr;
}

CmService::Endpoint& CmService::add(Session& session, Handle handle) {
  if (!session.endpoints.emplace(handle, ++last_serial_).second) os::fail(EINVAL, "already bound");
  return endpoints_[last_serial_] = {last_serial_, &session, handle};
}

void CmService::link(Endpoint& endpoint, cm::CommId connection) {
  endpoint.connection = connection;
  owners_[connection] = endpoint.serial;
  const cm::Record& record = *machine_.find(connection);
  if (record.path.crosses_network) carriers_[connection] = endpoint.session->client.network;
  if (!record.active) accepted_.insert({record.request.service_id, endpoint.serial});

  const wire::RequestAddresses ends = addresses_seen_by(record);
  const std::string& partition = endpoint.session->client.partition;
  routes_[connection] = {partition,
                         topology_.destination_of(ends.destination, partition),
                         {ends.source, ends.destination},
                         record.path.crosses_network ? nullptr : endpoint.session->capture};
}

// A process that has just died must not seem to hold its port, though we have yet to hear of it.
void CmService::check_port(Serial serial, const Binding& binding) {
  for (const PortTable::Holder& holder : ports_.holders(binding.space, binding.port)) {
    Endpoint& endpoint = endpoints_.at(holder.owner);
    if (holder.owner != serial && os::peer_has_closed(endpoint.session->client.socket.get())) {
      release(endpoint);
    }
  }
  pump();
  ports_.check(serial, binding);
}

std::vector<uint16_t> CmService::suggest_ports(wire::PortSpace space) {
  std::vector<uint16_t> ports{ports_.choose_port(space)};
  while (ports.size() < kSuggestedPorts) {
    const uint16_t port = ports_.choose_port(space);
    if (port == ports.front()) break;
    ports.push_back(port);
  }
  return ports;
}

uint16_t CmService::bind(const Client& client, Bind request) {
  Session& session = session_of(client);
  Binding& binding = request.binding;
  if (name_of(binding.space).empty()) os::fail(EPROTONOSUPPORT, "unknown port space");
  if (session.endpoints.size() >= kMaxEndpointsPerClient) os::fail(ENOMEM, "too many rdma_cm ids");
  if (binding.port == 0) binding.port = ports_.choose_port(binding.space);
  if (!request.suggested) check_port(0, binding);

  Endpoint& endpoint = add(session, request.handle);
  endpoint.binding = binding;
  ports_.add(endpoint.serial, binding);
  return binding.port;
}

void CmService::listen(const Client& client, const Listen& request) {
  Endpoint* endpoint = find(client, request.handle);
  if (endpoint == nullptr || !endpoint->binding || endpoint->connection != 0) {
    os::fail(EINVAL, "only an id that is bound, and no more, can listen");
  }
  Binding exclusive = *endpoint->binding;
  exclusive.shareable = false;
  exclusive.one_family = request.one_family;
  check_port(endpoint->serial, exclusive);

  ports_.remove(endpoint->serial, exclusive);
  ports_.add(endpoint->serial, exclusive);
  endpoint->binding = exclusive;
  endpoint->listening = request.listening;
  retry_held_requests();
}

void CmService::connect(const Client& client, const Connect& request) {
  Endpoint* endpoint = find(client, request.handle);
  if (endpoint == nullptr || endpoint->listening || endpoint->connection != 0 ||
      !request.connection.active || request.connection.state != cm::State::kRequestSent) {
    os::fail(EINVAL, "only an id that is bound, and no more, can connect");
  }
  link(*endpoint, machine_.open(os::now(), request.connection));
  pump();
}

void CmService::act(const Client& client, const EndpointAction& action) {
  Endpoint* endpoint = find(client, action.handle);
  if (endpoint == nullptr) return;
  const cm::CommId id = endpoint->connection;
  const os::Time now = os::now();
  const wire::CmMessage message = action.message.value_or(wire::CmMessage{});
  switch (action.verb) {
    case EndpointAction::Verb::kTake: leave_backlog(*endpoint); break;
    case EndpointAction::Verb::kAccept: machine_.accept(now, id, message); break;
    case EndpointAction::Verb::kReject: machine_.reject(now, id, message); break;
    case EndpointAction::Verb::kConfirm: machine_.confirm(now, id); break;
    case EndpointAction::Verb::kAssumeEstablished: machine_.assume_established(now, id); break;
    case EndpointAction::Verb::kDisconnect: machine_.disconnect(now, id); break;
    case EndpointAction::Verb::kRelease: release(*endpoint); break;
    default: os::fail(EPROTO, "unknown action");
  }
  pump();
}

void CmService::leave_backlog(Endpoint& request) {
  if (request.waiting_at == 0) return;
  Endpoint& listener = endpoints_.at(std::exchange(request.waiting_at, 0));
  listener.backlog.erase(request.serial);
  call_back(listener);
}

// Has the oldest requester that was turned away ask again, which by itself would take seconds.
// Returns false if none is left.
bool CmService::call_back(Endpoint& listener) {
  while (!listener.turned_away.empty()) {
    const auto requester =
        endpoints_.find(listener.turned_away.extract(listener.turned_away.begin()).value());
    if (requester == endpoints_.end()) continue;
    const cm::Record& record = *machine_.find(requester->second.connection);
    if (record.state != cm::State::kRequestSent) continue;
    machine_.resume(os::now(), record.id);
    return true;
  }
  return false;
}

void CmService::release(Endpoint& endpoint) {
  while (!endpoint.backlog.empty()) release(endpoints_.at(*endpoint.backlog.begin()));
  while (call_back(endpoint)) {
  }
  leave_backlog(endpoint);
  if (endpoint.binding) ports_.remove(endpoint.serial, *endpoint.binding);
  if (const cm::Record* record = machine_.find(endpoint.connection)) {
    accepted_.erase({record->request.service_id, endpoint.serial});
  }
  machine_.release(os::now(), endpoint.connection);
  owners_.erase(endpoint.connection);
  endpoint.session->endpoints.erase(endpoint.handle);
  endpoints_.erase(Serial{endpoint.serial});
}

void CmService::restore(const Client& client, const EndpointState& state) {
  Session& session = session_of(client);
  if (session.endpoints.size() >= kMaxEndpointsPerClient) os::fail(ENOMEM, "too many rdma_cm ids");
  Endpoint* listener = find(client, state.waiting_at);
  Endpoint& endpoint = add(session, state.handle);
  endpoint.binding = state.binding;
  endpoint.listening = state.listening;
  if (state.binding) ports_.add(endpoint.serial, *state.binding);
  if (state.connection) {
    link(endpoint, machine_.open(os::now(), *state.connection, /*paused=*/true));
    paused_.push_back(endpoint.connection);
  }
  if (listener != nullptr && listener->listening && !state.binding) {
    endpoint.waiting_at = listener->serial;
    listener->backlog.insert(endpoint.serial);
  }
}

void CmService::resume() {
  for (const cm::CommId id : std::exchange(paused_, {})) machine_.resume(os::now(), id);
  pump();
}

void CmService::end_orphans() {
  machine_.end_orphans(os::now());
  pump();
}

EndpointPage CmService::list(uint64_t from) const {
  EndpointPage page;
  for (auto entry = endpoints_.lower_bound(from);
       entry != endpoints_.end() && page.endpoints.size() < kEndpointsPerPage; ++entry) {
    const Endpoint& endpoint = entry->second;
    const Client& client = endpoint.session->client;
    EndpointSummary summary{.pid = client.pid, .program = client.program, .state = "bound"};
    if (endpoint.binding) {
      summary.port_space = name_of(endpoint.binding->space);
      summary.local_address = endpoint.binding->address;
      summary.local_port = endpoint.binding->port;
    }
    if (endpoint.listening) {
      summary.state = "listening";
      summary.backlog = endpoint.listening->backlog;
      summary.waiting_requests = static_cast<uint32_t>(endpoint.backlog.size());
    }
    if (const cm::Record* connection = machine_.find(endpoint.connection)) {
      summarise_connection(*connection, summary);
    }
    page.endpoints.push_back(std::move(summary));
    page.next = entry->first + 1;
  }
  return page;
}

}  // namespace weft::broker
