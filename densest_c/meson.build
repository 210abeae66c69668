cc = meson.get_compiler('c')
if cc.get_id() == 'msvc'
  error('The loops use the vector extensions of GCC and Clang. Install LLVM and set CC=clang.')
endif
cython = find_program('cython', native: true)

dependencies = [cc.find_library('m', required: false), cc.find_library('dl', required: false)]
if get_option('openmp')
  dependencies += dependency(
    'openmp',
    not_found_message: 'Install libomp, or build for one thread with -Csetup-args=-Dopenmp=false',
  )
endif

# Never -ffast-math: it reorders sums, and linking with it flushes subnormals process-wide.
c_args = cc.get_supported_arguments(
  '-fno-math-errno', '-fno-trapping-math', '-ffp-contract=fast', '-fno-wrapv',
  '-Wno-maybe-uninitialized', '-Wno-unused-function',
)
# Loops are specialised by passing constants to inline functions, so inlining is not optional.
c_args += '-DCYTHON_INLINE=inline __attribute__((always_inline))'

directives = 'cdivision=True,wraparound=False,initializedcheck=False,auto_pickle=False'
# Compiled objects are read-only once made, and each call has its own scratch memory.
directives += ',freethreading_compatible=True'
directives += get_option('sanitize') ? ',boundscheck=True' : ',boundscheck=False'

link_args = []
if get_option('sanitize')
  link_args += '-fsanitize=address,undefined'
  c_args += link_args + ['-fno-sanitize-recover=all', '-fno-omit-frame-pointer', '-g1']
endif

flags = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  flags += {
    'avx2': ['-march=x86-64-v3'],
    'avx512': ['-march=x86-64-v4', '-mprefer-vector-width=512'],
  }
endif

# Modules with hot loops are built for each instruction set; the portable ones only once.
portable = files('common/constants.pyx', 'common/runtime.pyx')
hot = files(
  'common/moments.pyx', 'common/row_hashes.pyx', 'common/sorting.pyx', 'common/tables.pyx',
  'tree/packing.pyx', 'tree/tree.pyx',
  'sums/tree_sum.pyx',
  'sums/grid/convolution.pyx', 'sums/grid/gather.pyx', 'sums/grid/ranges.pyx',
  'sums/grid/spread.pyx', 'sums/grid/variable_width.pyx',
  'sums/boundary/images.pyx', 'sums/boundary/product_sum.pyx',
  'neighbours/balls.pyx', 'neighbours/nearest.pyx', 'neighbours/ranks.pyx',
  'neighbours/radius_counts.pyx', 'neighbours/votes.pyx', 'neighbours/wavelet.pyx', 'neighbours/windows.pyx',
  'mixture/em.pyx', 'mixture/gaussians.pyx', 'mixture/seeding.pyx',
  'mixture/table_mixture.pyx',
  'histogram/binning.pyx',
  'bandwidth/pair_lags.pyx',
)

fs = import('fs')
package = 'densest._compiled'
cythonize = [cython, '-3', '-X', directives]
# A file can cimport from its own folder and from these.
foreach folder : ['common', 'tree']
  cythonize += ['-I', meson.current_source_dir() / folder]
endforeach
# One copy of Cython's memoryview code serves all modules.
generated = {
  'views': custom_target(
    output: 'views.c', command: cythonize + ['--generate-shared=@OUTPUT@'],
  ),
}
foreach source : portable + hot
  name = fs.stem(source)
  generated += {
    name: custom_target(
      input: source,
      output: name + '.c',
      depfile: name + '.c.dep',
      command: cythonize + [
        '-M', '--shared', package + '.views', '--module-name', package + '.' + name,
        '@INPUT@', '-o', '@OUTPUT@',
      ],
    ),
  }
endforeach

module = {
  'dependencies': dependencies,
  'include_directories': include_directories('common'),
  'link_args': link_args,
  'limited_api': '3.11',
  'install': true,
}
foreach name : ['views', 'constants', 'runtime']
  py.extension_module(
    name, generated[name], c_args: c_args, subdir: 'densest/_compiled', kwargs: module,
  )
endforeach
built = []
foreach instruction_set, march : flags
  if instruction_set not in get_option('instruction_sets')
    continue
  elif march == [] or cc.has_multi_arguments(march)
    built += instruction_set
    subdir('builds' / instruction_set)
  else
    warning('The @0@ build is left out: it needs GCC 11 or Clang 12.'.format(instruction_set))
  endif
endforeach
if built == []
  error('None of instruction_sets can be built here. Add baseline to them.')
endif
