title: circuitbook
author: the circuitbook contributors
copyright: ""
only_build_toc_files: true
exclude_patterns: [".*", "_build", "dist", "lessons", "notebooks", "reproduced", "runs", "src", "tests", "**.ipynb_checkpoints"]

repository:
  url: ""  # such as https://github.com/owner/name; it gives each chapter source and Colab links

execute:
  execute_notebooks: "off"  # papermill runs the chapters; the site only renders them

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

sphinx:
  extra_extensions: [sphinx.ext.autodoc]
  local_extensions:
    chapter_pages: book/_ext
    directives: book/_ext
    labs: book/_ext
    mathml: book/_ext
    words: book/_ext
  config:
    html_static_path: [book/_static]
    html_css_files: [circuitbook.css, article.css, lessons.css]
    html_js_files: [[site.js, {defer: defer}]]
    html_show_copyright: false
    default_role: code
    autodoc_member_order: bysource
    autodoc_typehints: none
    autodoc_inherit_docstrings: false
    add_module_names: false
    toc_object_entries: false
    myst_heading_anchors: 3
    suppress_warnings: [mystnb.unknown_mime_type]  # as in the outputs of a reader's chapter
    nb_render_markdown_format: myst
    nb_code_prompt_show: Code
    nb_code_prompt_hide: Code
    html_math_renderer: mathml  # MathJax would need a network
    myst_dmath_allow_space: false
    myst_dmath_allow_digits: false
