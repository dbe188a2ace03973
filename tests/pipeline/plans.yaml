# Steps as VERSION[/CHUNK]:KEY. `ledger` lists the entries that exist, as VERSION KIND CHUNK.
every packaged version:
  ledger: []
  plans:
    city: city:roads test:step0_test_cities city:step1_tiles city:step2_metadata city:step3_intersect city:step4_select
      city/all:step5_download city/all:step6_batches city/all:answers
    test: test:roads test:step0_test_cities test/all:step5_download test/all:step6_batches test/all:answers
    V0.0: V0.0:roads test:step0_test_cities V0.0:step1_tiles V0.0:step2_metadata V0.0:step3_intersect V0.0:step4_select
      V0.0/all:step5_download
    V0.1: V0.1:roads test:step0_test_cities V0.1:step1_tiles V0.1:step2_metadata V0.1:step3_intersect V0.1:step4_select
      V0.1/all:step5_download
    V0.2: V0.2:roads test:step0_test_cities V0.2:step1_tiles V0.2:step2_metadata V0.2:step3_intersect V0.2:step4_select
      V0.2/all:step5_download
    V0.3: V0.3:roads test:step0_test_cities V0.3:step1_tiles V0.3:step2_metadata V0.3:step3_intersect V0.3:step4_select
      V0.3/all:step5_download
    V0.4: V0.4:roads test:step0_test_cities V0.4:step1_tiles V0.4:step2_metadata V0.4:step3_intersect V0.4:step4_select
      V0.4/all:step5_download V0.4/all:step6_batches V0.4/all:answers
    V0.5: V0.5:roads test:step0_test_cities V0.5:step1_tiles V0.5:step2_metadata V0.5:step3_intersect V0.5:step4_select
      V0.5/c0:step5_download V0.5/c0:step6_batches V0.5/c0:answers V0.5/c1:step5_download V0.5/c1:step6_batches V0.5/c1:answers
      V0.5/c2:step5_download V0.5/c2:step6_batches V0.5/c2:answers V0.5/c3:step5_download V0.5/c3:step6_batches V0.5/c3:answers
      V0.5/c4:step5_download V0.5/c4:step6_batches V0.5/c4:answers V0.5/c5:step5_download V0.5/c5:step6_batches V0.5/c5:answers
      V0.5/c6:step5_download V0.5/c6:step6_batches V0.5/c6:answers V0.5/c7:step5_download V0.5/c7:step6_batches V0.5/c7:answers
    V0.5X: V0.5X:step4_select V0.5X/c1:step5_download V0.5X/c2:step5_download V0.5X/c3:step5_download V0.5X/c4:step5_download
      V0.5X/c5:step5_download V0.5X:search V0.5X:step7_labels
    V0.6: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.6:step7_labels
    V0.7: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.7:step7_labels
    V0.8: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers V0.8:step7_labels
    V0.9: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers V0.5/c5:answers
      V0.5/c6:answers V0.5/c7:answers V0.9:step7_labels
    V0.10: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers V0.5/c5:answers
      V0.5/c6:answers V0.5/c7:answers V0.9:step7_labels V0.10:step8_type_review V0.10/type-review:answers V0.10:step7_labels
    V0.11: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers V0.5/c5:answers
      V0.5/c6:answers V0.5/c7:answers V0.9:step7_labels V0.10:step7_labels V0.10/type-review:answers V0.11/audit:audit
      V0.11/audit:answers V0.11:step7_labels
    V0.12: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers V0.5/c5:answers
      V0.5/c6:answers V0.5/c7:answers V0.9:step7_labels V0.10:step7_labels V0.10/type-review:answers V0.11:step7_labels
      V0.11/audit:answers V0.12:step9_quality_review V0.12/quality-review:answers V0.12:step7_labels
    V0.100: V0.100:roads test:step0_test_cities V0.100:step1_tiles V0.100:step2_metadata V0.100:step3_intersect V0.100:step4_select
      V0.100/c1:step5_download V0.100/c2:step5_download V0.100/c3:step5_download V0.100/c4:step5_download V0.100/c5:step5_download
      V0.100:search V0.100:step7_labels
    V0.101: V0.101:step4_select V0.101/all:step5_download V0.101:search V0.101:step7_labels
    V0.102: V0.102:step4_select V0.102/all:step5_download V0.102:search V0.102:step7_labels
    V0.103: V0.103:step4_select V0.103/all:step5_download V0.103:search V0.103:step7_labels
    V0.200: V0.200:roads test:step0_test_cities V0.200:step1_tiles V0.200:step2_metadata V0.200:step4_select V0.200/all:step5_download
      V0.200:search V0.200:step7_labels
    V1.0: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers V0.5/c5:answers
      V0.5/c6:answers V0.5/c7:answers V0.9:step7_labels V0.10:step7_labels V0.10/type-review:answers V0.11:step7_labels
      V0.11/audit:answers V0.12:step7_labels V0.12/quality-review:answers V0.101:search V0.102:search V0.103:search V0.200:search
      test/all:answers V1.0:step7_labels
  needs:
    test:step0_test_cities: test:roads
    city:step1_tiles: city:roads test:step0_test_cities
    city:step2_metadata: city:step1_tiles
    city:step3_intersect: city:roads city:step2_metadata
    city:step4_select: test:step0_test_cities city:step1_tiles city:step2_metadata city:step3_intersect
    city/all:step5_download: city:step4_select
    city/all:step6_batches: city/all:step5_download
    city/all:answers: city/all:step6_batches city:step7_labels
    test/all:step5_download: test:step0_test_cities
    test/all:step6_batches: test/all:step5_download
    test/all:answers: test/all:step6_batches test:step7_labels
    V0.0:step1_tiles: V0.0:roads test:step0_test_cities
    V0.0:step2_metadata: V0.0:step1_tiles
    V0.0:step3_intersect: V0.0:roads V0.0:step2_metadata
    V0.0:step4_select: test:step0_test_cities V0.0:step1_tiles V0.0:step2_metadata V0.0:step3_intersect
    V0.0/all:step5_download: V0.0:step4_select
    V0.1:step1_tiles: V0.1:roads test:step0_test_cities
    V0.1:step2_metadata: V0.1:step1_tiles
    V0.1:step3_intersect: V0.1:roads V0.1:step2_metadata
    V0.1:step4_select: test:step0_test_cities V0.1:step1_tiles V0.1:step2_metadata V0.1:step3_intersect
    V0.1/all:step5_download: V0.1:step4_select
    V0.2:step1_tiles: V0.2:roads test:step0_test_cities
    V0.2:step2_metadata: V0.2:step1_tiles
    V0.2:step3_intersect: V0.2:roads V0.2:step2_metadata
    V0.2:step4_select: test:step0_test_cities V0.2:step1_tiles V0.2:step2_metadata V0.2:step3_intersect
    V0.2/all:step5_download: V0.2:step4_select
    V0.3:step1_tiles: V0.3:roads test:step0_test_cities
    V0.3:step2_metadata: V0.3:step1_tiles
    V0.3:step3_intersect: V0.3:roads V0.3:step2_metadata
    V0.3:step4_select: test:step0_test_cities V0.3:step1_tiles V0.3:step2_metadata V0.3:step3_intersect
    V0.3/all:step5_download: V0.3:step4_select
    V0.4:step1_tiles: V0.4:roads test:step0_test_cities
    V0.4:step2_metadata: V0.4:step1_tiles
    V0.4:step3_intersect: V0.4:roads V0.4:step2_metadata
    V0.4:step4_select: test:step0_test_cities V0.4:step1_tiles V0.4:step2_metadata V0.4:step3_intersect
    V0.4/all:step5_download: V0.4:step4_select
    V0.4/all:step6_batches: V0.4/all:step5_download
    V0.4/all:answers: V0.4/all:step6_batches V0.4:step7_labels
    V0.5:step1_tiles: V0.5:roads test:step0_test_cities
    V0.5:step2_metadata: V0.5:step1_tiles
    V0.5:step3_intersect: V0.5:roads V0.5:step2_metadata
    V0.5:step4_select: test:step0_test_cities V0.5:step1_tiles V0.5:step2_metadata V0.5:step3_intersect
    V0.5/c0:step5_download: V0.5:step4_select
    V0.5/c0:step6_batches: V0.5/c0:step5_download
    V0.5/c0:answers: V0.5/c0:step6_batches V0.5:step7_labels
    V0.5/c1:step5_download: V0.5:step4_select
    V0.5/c1:step6_batches: V0.5/c1:step5_download
    V0.5/c1:answers: V0.5/c1:step6_batches V0.5:step7_labels
    V0.5/c2:step5_download: V0.5:step4_select
    V0.5/c2:step6_batches: V0.5/c2:step5_download
    V0.5/c2:answers: V0.5/c2:step6_batches V0.5:step7_labels
    V0.5/c3:step5_download: V0.5:step4_select
    V0.5/c3:step6_batches: V0.5/c3:step5_download
    V0.5/c3:answers: V0.5/c3:step6_batches V0.5:step7_labels
    V0.5/c4:step5_download: V0.5:step4_select
    V0.5/c4:step6_batches: V0.5/c4:step5_download
    V0.5/c4:answers: V0.5/c4:step6_batches V0.5:step7_labels
    V0.5/c5:step5_download: V0.5:step4_select
    V0.5/c5:step6_batches: V0.5/c5:step5_download
    V0.5/c5:answers: V0.5/c5:step6_batches V0.5:step7_labels
    V0.5/c6:step5_download: V0.5:step4_select
    V0.5/c6:step6_batches: V0.5/c6:step5_download
    V0.5/c6:answers: V0.5/c6:step6_batches V0.5:step7_labels
    V0.5/c7:step5_download: V0.5:step4_select
    V0.5/c7:step6_batches: V0.5/c7:step5_download
    V0.5/c7:answers: V0.5/c7:step6_batches V0.5:step7_labels
    V0.5X:step4_select: test:step0_test_cities V0.5:step1_tiles V0.5:step2_metadata V0.5:step3_intersect V0.5:step4_select
    V0.5X/c1:step5_download: V0.5X:step4_select
    V0.5X/c2:step5_download: V0.5X:step4_select
    V0.5X/c3:step5_download: V0.5X:step4_select
    V0.5X/c4:step5_download: V0.5X:step4_select
    V0.5X/c5:step5_download: V0.5X:step4_select
    V0.5X:search: V0.5X/c1:step5_download V0.5X/c2:step5_download V0.5X/c3:step5_download V0.5X/c4:step5_download V0.5X/c5:step5_download
    V0.6:step7_labels: V0.4:step7_labels V0.5:step7_labels
    V0.7:step7_labels: V0.4:step7_labels V0.5:step7_labels
    V0.8:step7_labels: V0.4:step7_labels V0.5:step7_labels
    V0.9:step7_labels: V0.4:step7_labels V0.5:step7_labels
    V0.10:step8_type_review: V0.9:step7_labels
    V0.10/type-review:answers: V0.10:step8_type_review V0.10:step7_labels
    V0.10:step7_labels: V0.9:step7_labels
    V0.11/audit:answers: V0.11/audit:audit V0.11:step7_labels
    V0.11:step7_labels: V0.10:step7_labels
    V0.12:step9_quality_review: V0.11:step7_labels
    V0.12/quality-review:answers: V0.12:step9_quality_review V0.12:step7_labels
    V0.12:step7_labels: V0.11:step7_labels
    V0.100:step1_tiles: V0.100:roads test:step0_test_cities V0.5:step1_tiles
    V0.100:step2_metadata: V0.100:step1_tiles
    V0.100:step3_intersect: V0.100:roads V0.100:step2_metadata
    V0.100:step4_select: test:step0_test_cities V0.100:step1_tiles V0.100:step2_metadata V0.100:step3_intersect
    V0.100/c1:step5_download: V0.100:step4_select
    V0.100/c2:step5_download: V0.100:step4_select
    V0.100/c3:step5_download: V0.100:step4_select
    V0.100/c4:step5_download: V0.100:step4_select
    V0.100/c5:step5_download: V0.100:step4_select
    V0.100:search: V0.100/c1:step5_download V0.100/c2:step5_download V0.100/c3:step5_download V0.100/c4:step5_download
      V0.100/c5:step5_download
    V0.101:step4_select: V0.100:step4_select V0.5X:step4_select
    V0.101/all:step5_download: V0.101:step4_select
    V0.101:search: V0.101/all:step5_download
    V0.102:step4_select: V0.100:step4_select
    V0.102/all:step5_download: V0.102:step4_select
    V0.102:search: V0.102/all:step5_download
    V0.103:step4_select: V0.100:step4_select
    V0.103/all:step5_download: V0.103:step4_select
    V0.103:search: V0.103/all:step5_download
    V0.200:step1_tiles: V0.200:roads test:step0_test_cities
    V0.200:step2_metadata: V0.200:step1_tiles
    V0.200:step4_select: test:step0_test_cities V0.200:step1_tiles V0.200:step2_metadata
    V0.200/all:step5_download: V0.200:step4_select
    V0.200:search: V0.200/all:step5_download
    V1.0:step7_labels: V0.12:step7_labels V0.100:step7_labels V0.5X:step7_labels V0.101:step7_labels V0.102:step7_labels
      V0.103:step7_labels V0.200:step7_labels test:step7_labels
  waits_for:
    V0.5/c1:step5_download: V0.5/c0:answers
    V0.5/c1:step6_batches: V0.5/c0:answers
    V0.5/c2:step5_download: V0.5/c0:answers V0.5/c1:answers
    V0.5/c2:step6_batches: V0.5/c0:answers V0.5/c1:answers
    V0.5/c3:step5_download: V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers
    V0.5/c3:step6_batches: V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers
    V0.5/c4:step5_download: V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers
    V0.5/c4:step6_batches: V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers
    V0.5/c5:step5_download: V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers
    V0.5/c5:step6_batches: V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers
    V0.5/c6:step5_download: V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers V0.5/c5:answers
    V0.5/c6:step6_batches: V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers V0.5/c5:answers
    V0.5/c7:step5_download: V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers V0.5/c5:answers
      V0.5/c6:answers
    V0.5/c7:step6_batches: V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers V0.5/c5:answers
      V0.5/c6:answers
    V0.6:step7_labels: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers
    V0.7:step7_labels: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers
    V0.8:step7_labels: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers
    V0.9:step7_labels: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers
      V0.5/c5:answers V0.5/c6:answers V0.5/c7:answers
    V0.10:step8_type_review: V0.10:step7_labels
    V0.10:step7_labels: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers
      V0.5/c5:answers V0.5/c6:answers V0.5/c7:answers V0.9:step7_labels
    V0.11/audit:audit: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers
      V0.5/c5:answers V0.5/c6:answers V0.5/c7:answers V0.9:step7_labels V0.10:step7_labels V0.10/type-review:answers
    V0.11:step7_labels: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers
      V0.5/c5:answers V0.5/c6:answers V0.5/c7:answers V0.9:step7_labels V0.10:step7_labels V0.10/type-review:answers
    V0.12:step9_quality_review: V0.12:step7_labels
    V0.12:step7_labels: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers
      V0.5/c5:answers V0.5/c6:answers V0.5/c7:answers V0.9:step7_labels V0.10:step7_labels V0.10/type-review:answers V0.11:step7_labels
      V0.11/audit:answers
    V1.0:step7_labels: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.5/c2:answers V0.5/c3:answers V0.5/c4:answers
      V0.5/c5:answers V0.5/c6:answers V0.5/c7:answers V0.9:step7_labels V0.10:step7_labels V0.10/type-review:answers V0.11:step7_labels
      V0.11/audit:answers V0.12:step7_labels V0.12/quality-review:answers V0.101:search V0.102:search V0.103:search V0.200:search
      test/all:answers
imported tiles:
  ledger:
  - V0.4 table tiles
  plans:
    V0.4: V0.4:roads test:step0_test_cities V0.4:step1_tiles V0.4:step2_metadata V0.4:step3_intersect V0.4:step4_select
      V0.4/all:step5_download V0.4/all:step6_batches V0.4/all:answers
  needs:
    test:step0_test_cities: test:roads
    V0.4:step2_metadata: V0.4:step1_tiles
    V0.4:step3_intersect: V0.4:roads V0.4:step2_metadata
    V0.4:step4_select: test:step0_test_cities V0.4:step1_tiles V0.4:step2_metadata V0.4:step3_intersect
    V0.4/all:step5_download: V0.4:step4_select
    V0.4/all:step6_batches: V0.4/all:step5_download
    V0.4/all:answers: V0.4/all:step6_batches V0.4:step7_labels
  waits_for: {}
imported images:
  ledger:
  - V0.4 table images
  plans:
    V0.4: V0.4:roads V0.4:step2_metadata V0.4:step3_intersect V0.4:step4_select V0.4/all:step5_download V0.4/all:step6_batches
      V0.4/all:answers
  needs:
    V0.4:step3_intersect: V0.4:roads V0.4:step2_metadata
    V0.4:step4_select: V0.4:step2_metadata V0.4:step3_intersect
    V0.4/all:step5_download: V0.4:step4_select
    V0.4/all:step6_batches: V0.4/all:step5_download
    V0.4/all:answers: V0.4/all:step6_batches V0.4:step7_labels
  waits_for: {}
imported matches:
  ledger:
  - V0.5 table matches
  plans:
    V0.5X: V0.5X:step4_select V0.5X/c1:step5_download V0.5X/c2:step5_download V0.5X/c3:step5_download V0.5X/c4:step5_download
      V0.5X/c5:step5_download V0.5X:search V0.5X:step7_labels
  needs:
    V0.5X:step4_select: V0.5:step3_intersect V0.5:step4_select
    V0.5X/c1:step5_download: V0.5X:step4_select
    V0.5X/c2:step5_download: V0.5X:step4_select
    V0.5X/c3:step5_download: V0.5X:step4_select
    V0.5X/c4:step5_download: V0.5X:step4_select
    V0.5X/c5:step5_download: V0.5X:step4_select
    V0.5X:search: V0.5X/c1:step5_download V0.5X/c2:step5_download V0.5X/c3:step5_download V0.5X/c4:step5_download V0.5X/c5:step5_download
  waits_for: {}
an imported selection:
  ledger:
  - V0.4 table selection
  plans:
    V0.4: V0.4:step4_select V0.4/all:step5_download V0.4/all:step6_batches V0.4/all:answers
  needs:
    V0.4/all:step5_download: V0.4:step4_select
    V0.4/all:step6_batches: V0.4/all:step5_download
    V0.4/all:answers: V0.4/all:step6_batches V0.4:step7_labels
  waits_for: {}
an imported chunk:
  ledger:
  - V0.5 import c0
  plans:
    V0.6: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers V0.6:step7_labels
  needs:
    V0.4/all:answers: V0.4/all:step6_batches V0.4:step7_labels
    V0.5/c0:answers: V0.5:step7_labels
    V0.5/c1:answers: V0.5/c1:step6_batches V0.5:step7_labels
    V0.6:step7_labels: V0.4:step7_labels V0.5:step7_labels
  waits_for:
    V0.6:step7_labels: V0.4/all:answers V0.5/c0:answers V0.5/c1:answers
an imported whole:
  ledger:
  - V0.5 import all
  - V1.0 import all
  plans:
    V0.5: V0.5/all:answers V0.5/all:step5_download
    V0.6: V0.4/all:answers V0.5/all:answers V0.6:step7_labels
    V1.0: V1.0/all:answers V1.0/all:step5_download
  needs:
    V0.5/all:answers: V0.5:step7_labels
    V0.4/all:answers: V0.4/all:step6_batches V0.4:step7_labels
    V0.6:step7_labels: V0.4:step7_labels V0.5:step7_labels
    V1.0/all:answers: V1.0:step7_labels
  waits_for:
    V0.6:step7_labels: V0.4/all:answers V0.5/all:answers
finds:
  ledger:
  - V0.200 finds similar-1
  plans:
    V0.200: V0.200:roads test:step0_test_cities V0.200:step1_tiles V0.200:step2_metadata V0.200:step4_select V0.200/all:step5_download
      V0.200/similar-1:step5_download V0.200/similar-1:step6_batches V0.200/similar-1:answers V0.200:search
  needs:
    test:step0_test_cities: test:roads
    V0.200:step1_tiles: V0.200:roads test:step0_test_cities
    V0.200:step2_metadata: V0.200:step1_tiles
    V0.200:step4_select: test:step0_test_cities V0.200:step1_tiles V0.200:step2_metadata
    V0.200/all:step5_download: V0.200:step4_select
    V0.200/similar-1:step6_batches: V0.200/similar-1:step5_download
    V0.200/similar-1:answers: V0.200/similar-1:step6_batches V0.200:step7_labels
    V0.200:search: V0.200/all:step5_download
  waits_for: {}
