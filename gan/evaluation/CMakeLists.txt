fusde_add_library(evaluation
  src/charts.cpp src/evaluate.cpp src/forecasts.cpp src/learnt_metrics.cpp src/path_metrics.cpp src/report/chart_svg.cpp
  src/report/html_report.cpp src/report/metrics_text.cpp)
target_link_libraries(fusde_evaluation PUBLIC fusde::training PRIVATE ${json})
