hearth_test(base_test SOURCES base_test.cc)
hearth_test(system_test SOURCES system_test.cc LINK hearth_system)
