#pragma once

#include <unordered_map>

#include "driver/plan.h"

namespace tirflat {

/// The functions of a module that a compile command asks for, by their indices in its outline.
class Selection {
 public:
  /// Refuses a `--function` or a `--specialize` that matches nothing.
  Selection(ModuleOutline outline, const Plan& plan);

  /// These and all that they call, in the module's order.
  std::vector<size_t> withCallees(std::vector<size_t> indices);
  /// Takes a function that is read and verified to where the passes start.
  void prepare(size_t index, Function& function) const;
  /// Nothing for a broken function, which is reported when its own turn comes.
  std::optional<Function> readQuietly(size_t index) const;

  const ModuleOutline module;
  /// What `--function` matches, or else all.
  std::vector<size_t> roots;
  /// With their callees.
  std::vector<size_t> all;

 private:
  void forEachCallee(const Function& function, FunctionRef<void(size_t)> visit);
  void findSpecialized();

  const Plan& plan_;
  /// The pass of that name can only be checked against a function that is raised already.
  const bool raises_;
  /// By name. It is filled at the first call.
  std::unordered_map<std::string_view, size_t> indices_;
  /// Empty without `--specialize`.
  std::vector<bool> isSpecialized_;
};

}  // namespace tirflat
