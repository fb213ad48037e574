#include "memory/retention.hpp"

#include <algorithm>

namespace einloom::detail {

bool Retention::note_miss(std::size_t bytes, Time now) {
  History& history = by_class_[size_class(bytes)];
  const Clock::duration gap = now - history.last_wanted;
  const bool is_new = history.last_wanted == Time() || gap > most_patience;
  if (is_new) {
    history.patience = least_patience;
  } else if (history.was_freed) {
    history.patience = std::clamp(2 * gap, history.patience, most_patience);
  }
  history.last_wanted = now;
  history.was_freed = false;
  return is_new;
}

void Retention::note_freed(std::size_t bytes, Time idle_since) {
  History& history = by_class_[size_class(bytes)];
  history.last_wanted = idle_since;
  history.was_freed = true;
}

bool Retention::has_expired(std::size_t bytes, Time idle_since, Time now) const {
  return now - idle_since > by_class_[size_class(bytes)].patience;
}

}  // namespace einloom::detail
