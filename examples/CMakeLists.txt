foreach(name calibrate_calls heston_greeks learnt_physics)
  fusde_add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE fusde::gan)
  add_test(NAME example.${name} COMMAND ${name})
endforeach()
# The model's exact price is 0.0772.
set_tests_properties(example.heston_greeks PROPERTIES PASS_REGULAR_EXPRESSION "price 0\\.07[67]")
