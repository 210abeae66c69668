# A folder of its own lets every instruction set use the same module names.
foreach source : hot
  py.extension_module(
    fs.stem(source), generated[fs.stem(source)],
    c_args: c_args + march, subdir: 'densest/_compiled' / instruction_set, kwargs: module,
  )
endforeach
