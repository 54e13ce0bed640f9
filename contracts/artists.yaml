# A Great Expectations suite on build/artists/manifest.parquet. photos.yaml explains the form.
name: artists
expectations:
  - type: expect_column_mean_to_be_between
    kwargs: {column: unusable, max_value: {$PARAMETER: max_rejected_share}}
    meta: {rows: images, why: The share of unusable images is above validate.max_rejected_share}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: style}
    meta: {rows: kept, why: A kept image has no style}
  - type: expect_column_values_to_be_unique
    kwargs: {column: key}
    meta: {rows: kept, why: An image is kept twice}
