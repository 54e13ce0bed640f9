# A Great Expectations suite on build/photos/manifest.parquet. Add your own expectations.
# meta.rows picks the rows: all (the default), kept, or images (kept, duplicate or unusable).
# meta.why is what a failure says. $PARAMETER names a key of `validate` in params.yaml.
name: photos
expectations:
  - type: expect_table_row_count_to_be_between
    kwargs: {min_value: {$PARAMETER: min_photos}}
    meta: {rows: kept, why: There are fewer usable photos than validate.min_photos}
  - type: expect_column_mean_to_be_between
    kwargs: {column: unusable, max_value: {$PARAMETER: max_rejected_share}}
    meta: {rows: images, why: The share of unusable images is above validate.max_rejected_share}
  - type: expect_column_distinct_values_to_equal_set
    kwargs: {column: split, value_set: [train, test]}
    meta: {rows: kept, why: Photos are needed both for training and for testing}
  - type: expect_column_values_to_be_unique
    kwargs: {column: key}
    meta: {rows: kept, why: An image is kept twice}
