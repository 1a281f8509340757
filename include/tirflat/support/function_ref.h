#pragma once

#include <type_traits>
#include <utility>

namespace tirflat {

template <class Signature>
class FunctionRef;

/// A borrowed callable, so that a traversal is compiled once and not for every lambda. Use it for parameters only.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
  requires std::is_invocable_r_v<Result, const F&, Args...> FunctionRef(const F& callable)
      : callable_(&callable), call_([](const void* target, Args... args) -> Result {
          return static_cast<Result>((*static_cast<const F*>(target))(std::forward<Args>(args)...));
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace tirflat
