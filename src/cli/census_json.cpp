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
