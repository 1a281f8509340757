#pragma once

#include <type_traits>

namespace tirflat {

/// Gives a variable another value until the end of the scope.
template <class T>
class Override {
 public:
  Override(T& variable, std::type_identity_t<T> value) : variable_(variable), saved_(variable) { variable = value; }
  Override(const Override&) = delete;
  ~Override() { variable_ = saved_; }

 private:
  T& variable_;
  T saved_;
};

}  // namespace tirflat
