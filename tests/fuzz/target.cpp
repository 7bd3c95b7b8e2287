#include "fuzz/target.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace weft::fuzz {
namespace {

constexpr std::string_view kStepMark = "STEP";

}  // namespace

void verify(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "This does not hold: %s.\n", rule);
  std::abort();
}

uint16_t Step::number() const {
  return static_cast<uint16_t>((data.empty() ? 0 : data[0]) | (data.size() > 1 ? data[1] << 8 : 0));
}

std::vector<Step> steps_of(Input input) {
  std::vector<Step> steps;
  while (!input.empty()) {
    const size_t size = std::min(text_of(input).find(kStepMark), input.size());
    if (size >= 2) steps.push_back({input[0], input[1], input.subspan(2, size - 2)});
    input = input.subspan(std::min(size + kStepMark.size(), input.size()));
  }
  return steps;
}

Script& Script::append(const Step& step) {
  for (const uint8_t byte : {step.code, step.subject}) bytes_.push_back(byte);
  for (const uint8_t byte : step.data) bytes_.push_back(byte);
  for (const char letter : kStepMark) bytes_.push_back(letter);
  return *this;
}

}  // namespace weft::fuzz
