include(TreeSitter)
lockgate_library(analyzer PACKAGES libsodium libutf8proc LINK lockgate_common lockgate_tree_sitter)

# The shipped packs, where paths_data("rules") finds them.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/rules ${LOCKGATE_DATA_DIR}/rules SYMBOLIC)
