hearth_test(scheduler_test SOURCES scheduler_test.cc LINK hearth_scheduler)
