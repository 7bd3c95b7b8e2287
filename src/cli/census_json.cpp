// The fields of `weft ls --json`. They are public: add to them, but never change one.
#include <nlohmann/json.hpp>

#include "cli/census.h"

namespace weft::cli {
namespace {

using Json = nlohmann::ordered_json;

template <class Item>
Json array_of(const std::vector<Item>& items, Json (*describe)(const Item&)) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(describe(item));
  return array;
}

Json traffic_json(const shm::TrafficCount& traffic) {
  return {{"operations", traffic.operations}, {"bytes", traffic.bytes}};
}

Json counts_json(const shm::Counts& counts) {
  return {{"sends", traffic_json(counts.sends)},
          {"writes", traffic_json(counts.writes)},
          {"reads", traffic_json(counts.reads)},
          {"atomics", traffic_json(counts.atomics)},
          {"received", traffic_json(counts.received)},
          {"served", traffic_json(counts.served)},
          {"retries", counts.retries},
          {"rnr_retries", counts.rnr_retries},
          {"errors", counts.errors}};
}

Json qp_json(const shm::QpSummary& qp) {
  const bool connected = qp.dest_qpn != 0;
  return {{"qpn", qp.qpn},
          {"type", name_of(qp.type)},
          {"state", name_of(qp.state)},
          {"remote_qpn", connected ? Json(qp.dest_qpn) : Json()},
          {"remote_address", connected ? Json(qp.peer_address.to_string()) : Json()},
          {"counters", counts_json(qp.counts)}};
}

Json listener_json(const broker::EndpointSummary& listener) {
  return {{"port_space", listener.port_space},
          {"address", listener.local_address.to_string()},
          {"port", listener.local_port},
          {"backlog", listener.backlog},
          {"waiting", listener.waiting_requests}};
}

Json connection_json(const broker::EndpointSummary& connection) {
  return {{"port_space", connection.port_space},
          {"state", connection.state},
          {"address", connection.local_address.to_string()},
          {"port", connection.local_port},
          {"qpn", connection.local_qpn},
          {"remote_address", connection.remote_address.to_string()},
          {"remote_port", connection.remote_port},
          {"remote_qpn", connection.remote_qpn}};
}

Json process_json(const ProcessReport& process) {
  return {{"pid", process.pid},
          {"program", process.program},
          {"totals", counts_json(process.node.totals)},
          {"qps", array_of(process.node.qps, qp_json)},
          {"listeners", array_of(process.listeners, listener_json)},
          {"connections", array_of(process.connections, connection_json)}};
}

}  // namespace

std::string to_json(const Census& census) {
  const Json json{{"fabric", census.fabric},
                  {"processes", array_of(census.processes, process_json)}};
  // A program's name is any bytes at all.
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace weft::cli
