lamina_library(plan GLOBS plan.cpp dataflow.cpp locations.cpp memory_need.cpp memory_plan.cpp
               side_by_side.cpp step_info.cpp PUBLIC lamina_graph PRIVATE lamina_passes)
lamina_library(runtime GLOBS session.cpp backward.cpp model.cpp plan_cache.cpp shapes.cpp
               PUBLIC lamina_plan lamina_formats lamina_backends)
