// Programs, and building them through the table of functions.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "graph/access.h"
#include "graph/functions.h"
#include "module.h"
#include "support/error.h"
#include "views.h"

namespace surefuse::python {
namespace {

using graph::Expr;

struct Builder {
  std::shared_ptr<graph::Builder> graph;
};

/// A tensor, or a size that is not a constant.
struct Value {
  Builder builder;
  graph::Argument argument;

  const graph::Argument::Tensor& tensor() const {
    const auto* tensor = argument.as<graph::Argument::Tensor>();
    if (tensor == nullptr) fail("expected a tensor, but got a size");
    return *tensor;
  }
};

graph::Argument from_python(const Builder& builder, nb::handle object);

Expr size_from_python(const Builder& builder, nb::handle object) {
  const graph::Argument argument = from_python(builder, object);
  if (argument.as<Expr>() == nullptr) {
    fail("expected an integer or a size, but got {}", describe(*builder.graph, argument));
  }
  return *argument.as<Expr>();
}

graph::Argument::Range range_from_python(const Builder& builder, nb::handle slice) {
  const auto part = [&](const char* name) -> std::optional<Expr> {
    const nb::object given = slice.attr(name);
    return given.is_none() ? std::nullopt : std::optional(size_from_python(builder, given));
  };
  const std::optional<std::int64_t> step = part("step").value_or(1).constant();
  if (!step) fail("the step of a slice must be an integer");
  return {part("start"), part("stop"), *step};
}

graph::Argument from_python(const Builder& builder, nb::handle object) {
  if (nb::isinstance<Value>(object)) {
    const auto& value = nb::cast<const Value&>(object);
    if (value.builder.graph != builder.graph) fail("a traced value was used outside the call that made it");
    return value.argument;
  }
  if (object.is_none()) return {};
  if (object.ptr() == Py_Ellipsis) return graph::Argument::Ellipsis{};
  if (const std::optional<Argument> number = try_number(object)) {
    if (const auto* flag = std::get_if<bool>(&*number)) return graph::Argument::boolean(*flag);
    if (const auto* real = std::get_if<double>(&*number)) return graph::Argument::real(*real);
    return Expr(std::get<std::int64_t>(*number));
  }
  if (nb::isinstance<nb::int_>(object))
    fail("the integer {} needs more than 64 bits", nb::str(object).c_str());
  if (nb::isinstance<nb::str>(object)) return graph::Argument::Word{nb::cast<std::string>(object)};
  if (PySlice_Check(object.ptr())) return range_from_python(builder, object);
  if (!nb::isinstance<nb::list>(object) && !nb::isinstance<nb::tuple>(object)) {
    fail("a program cannot use a {}", nb::inst_name(object).c_str());
  }
  std::vector<graph::Argument> items;
  for (const nb::handle item : object) items.push_back(from_python(builder, item));
  return graph::Argument::list(std::move(items));
}

nb::object to_python(const Builder& builder, const graph::Argument& argument) {
  if (const std::optional<std::int64_t> integer = argument.integer()) return nb::int_(*integer);
  if (const auto* real = argument.as<double>()) return nb::float_(*real);
  if (const auto* flag = argument.as<bool>()) return nb::bool_(*flag);
  if (const auto* word = argument.as<graph::Argument::Word>()) return nb::cast(word->text);
  if (argument.is_none()) return nb::none();
  if (argument.items() == nullptr) return nb::cast(Value{builder, argument});
  nb::list items;
  for (const graph::Argument& item : *argument.items()) items.append(to_python(builder, item));
  return nb::tuple(items);
}

nb::object call(const Builder& builder, std::string_view function, nb::handle arguments,
                const nb::dict& keywords) {
  std::vector<graph::Argument> positional;
  for (const nb::handle argument : arguments) positional.push_back(from_python(builder, argument));
  std::vector<graph::Keyword> named;
  for (const auto item : keywords) {
    named.push_back({nb::cast<std::string>(item.first), from_python(builder, item.second)});
  }
  return to_python(builder, graph::call(*builder.graph, function, positional, named));
}

template <auto kDeclare>
Value declare(const Builder& builder, std::string_view name, std::string_view dtype, nb::handle extents) {
  graph::Shape shape;
  for (const nb::handle extent : extents) shape.push_back(size_from_python(builder, extent));
  return {builder,
          graph::Value{builder.graph.get(), (*builder.graph.*kDeclare)(name, dtype_named(dtype), shape)}};
}

Value scalar(const Builder& builder, std::string_view name, std::string_view dtype) {
  const graph::Value value{builder.graph.get(), builder.graph->scalar(name, dtype_named(dtype))};
  return {builder, graph::Argument::Tensor{value, true}};
}

graph::ValueId id_of(const Builder& builder, nb::handle value) {
  return graph::to_tensor(*builder.graph, from_python(builder, value)).id;
}

void step(const Builder& builder, const std::string& name, nb::handle operands, nb::handle overwritten) {
  const auto ids_of = [&](nb::handle values) {
    std::vector<graph::ValueId> ids;
    for (const nb::handle value : values) ids.push_back(id_of(builder, value));
    return ids;
  };
  builder.graph->step(name, ids_of(operands), ids_of(overwritten));
}

/// For each function, its parameters: a name, or a name and a default.
nb::dict function_table() {
  nb::dict table;
  for (const graph::Function& function : graph::functions()) {
    nb::list parameters;
    for (const graph::Function::Parameter& parameter : function.parameters) {
      parameters.append(parameter.fallback
                            ? nb::make_tuple(parameter.name, to_python({}, *parameter.fallback))
                            : nb::make_tuple(parameter.name));
    }
    table[function.name.c_str()] = parameters;
  }
  return table;
}

}  // namespace

void bind_programs(nb::module_& module) {
  nb::class_<Parameter>(module, "Parameter").def_ro("name", &Parameter::name);

  nb::class_<Program>(module, "Program")
      .def_static("load", &Program::load)
      .def_static("parse",
                  [](std::string_view text, const std::string& name) { return Program::parse(text, name); })
      .def("text", &Program::text)
      .def_prop_ro("inputs", &Program::inputs)
      .def_prop_ro("outputs", &Program::outputs)
      .def_prop_ro("symbols", &Program::symbols);

  nb::class_<Value>(module, "Value")
      .def_prop_ro("is_size", [](const Value& value) { return value.argument.as<Expr>() != nullptr; })
      .def_prop_ro("dtype", [](const Value& value) { return name_of(value.tensor().value.dtype()); })
      .def_prop_ro("shape",
                   [](const Value& value) {
                     const graph::Shape& shape = value.tensor().value.shape();
                     return to_python(value.builder, graph::Argument::list({shape.begin(), shape.end()}));
                   })
      .def("__str__", [](const Value& value) { return describe(*value.builder.graph, value.argument); });

  nb::class_<Builder>(module, "Builder")
      .def("__init__",
           [](Builder* self, const std::string& name) {
             new (self) Builder{std::make_shared<graph::Builder>(name)};
           })
      .def("symbol",
           [](const Builder& builder, std::string_view name) {
             return Value{builder, builder.graph->symbol(name)};
           })
      .def("input", declare<&graph::Builder::input>)
      .def("step", step)
      .def("step_result", declare<&graph::Builder::step_result>)
      .def_prop_ro("node_count", [](const Builder& builder) { return builder.graph->checkpoint().nodes; })
      .def("scalar", scalar)
      .def("call", call)
      .def("output", [](const Builder& builder, std::string_view name,
                        nb::handle value) { builder.graph->output(name, id_of(builder, value)); })
      .def("finish", [](const Builder& builder) { return graph::Access::wrap(builder.graph->finish()); });

  module.def("function_table", function_table);
}

}  // namespace surefuse::python
