#include "broker/client/survey.h"

#include <functional>

#include "broker/client/link.h"

namespace weft::broker {
namespace {

Survey survey_through(Link& link) {
  Survey survey{.broker_is_running = true};
  FindNode query{FindNode::By::kLowestIdFrom, 0};
  while (auto card = fetch_node_card(link, query)) {
    query.key = static_cast<uint64_t>(card->id) + 1;
    survey.nodes.push_back(std::move(*card));
    if (query.key == 0) break;
  }
  for (EndpointPage page = link.call(ListEndpoints{}); !page.endpoints.empty();
       page = link.call(ListEndpoints{page.next})) {
    survey.endpoints.insert(survey.endpoints.end(), page.endpoints.begin(), page.endpoints.end());
  }
  survey.management_packets_dropped = link.call(CountDrops{});
  return survey;
}

// Does nothing if there is no broker.
void observe(const fabric::Home& home, const std::function<void(Link&)>& exchange) {
  const os::Fd directory = home.open_if_present();
  if (!directory) return;
  try {
    if (Link link = Link::dial(home, directory)) exchange(link);
  } catch (const os::Error& error) {
    if (error.code() != ECONNRESET) throw;
  }
}

}  // namespace

Survey survey_fabric(const fabric::Home& home) {
  Survey survey;
  observe(home, [&](Link& link) { survey = survey_through(link); });
  return survey;
}

void announce_new_topology(const fabric::Home& home) {
  observe(home, [](Link& link) { link.call(ReloadTopology{}); });
}

std::optional<NodeCard> fetch_node_card(Link& link, const FindNode& query) {
  FoundNode reply = link.call(query);
  if (!reply.found) return std::nullopt;
  return NodeCard{reply.node, reply.pid, std::move(reply.program), link.take_fds(),
                  std::move(reply.partition)};
}

}  // namespace weft::broker
