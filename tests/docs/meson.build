test('docs_links', find_program('links_test.py'))
test('docs_reference', find_program('reference_test.py'))

# The code of each guide must compile, and run with no error.
extract = generator(find_program('extract.py'), output: '@BASENAME@.cpp', arguments: ['@INPUT@', '@OUTPUT@'])
foreach page : ['guide', 'graphs', 'models', 'inference']
  test('docs_' + page, executable(page, extract.process('../../docs' / page + '.md'),
    cpp_args: '-Wno-shadow',
    dependencies: sluice,
    override_options: ['optimization=0']))
endforeach

# The tutorial's programs must compile, and its commands must print what it shows.
tutorial = files('../../docs/tutorial.md')
follow_tutorial = find_program('tutorial.py')
tutorial_programs = []
foreach name : ['line', 'train', 'serve']
  source = custom_target(input: tutorial,
    output: name + '.cpp',
    command: [follow_tutorial, 'extract', '@INPUT@', '@OUTPUT@'])
  tutorial_programs += executable(name, source, dependencies: sluice, override_options: ['optimization=0'])
endforeach
if have_samples and have_onnx
  test('docs_tutorial', follow_tutorial,
    args: ['run', tutorial, tutorial_programs, sluice_command],
    depends: [tool_programs['predict'], onnx_module],
    timeout: 300)
endif
