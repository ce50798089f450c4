train_tests = executable('train_tests', 'fit_test.cpp', 'report_test.cpp',
  dependencies: array_test_support,
  override_options: one_unit + ['optimization=0'])

foreach name, arguments : array_test_runs
  test('train_' + name, train_tests, args: arguments, timeout: 120)
endforeach
