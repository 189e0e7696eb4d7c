fusde_add_library(evaluation
  src/charts.cpp src/comparison.cpp src/copying.cpp src/evaluate.cpp src/findings.cpp src/forecasts.cpp
  src/label_metrics.cpp src/learnt_metrics.cpp src/marginals.cpp src/model_paths.cpp src/path_metrics.cpp
  src/report/chart_svg.cpp src/report/html_report.cpp src/report/metrics_text.cpp src/statistic.cpp src/units.cpp
  src/validity.cpp src/verdict.cpp)
target_link_libraries(fusde_evaluation PUBLIC fusde::training PRIVATE ${json})
