# A Great Expectations suite on build/corpus/manifest.parquet. Add your own expectations.
# meta.rows picks the rows: all (the default) or kept.
# meta.why is what a failure says. $PARAMETER names a key of `validate` in params.yaml.
name: corpus
expectations:
  - type: expect_table_row_count_to_be_between
    kwargs: {min_value: {$PARAMETER: min_lines}}
    meta: {rows: kept, why: There are fewer usable lines than validate.min_lines}
  - type: expect_column_mean_to_be_between
    kwargs: {column: rejected, max_value: {$PARAMETER: max_rejected_share}}
    meta: {why: The share of lines that lack a language is above validate.max_rejected_share}
  - type: expect_column_distinct_values_to_contain_set
    kwargs: {column: split, value_set: [train, test]}
    meta: {rows: kept, why: Lines are needed both for training and for testing}
