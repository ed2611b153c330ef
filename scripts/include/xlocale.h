/* conda-forge's PostgreSQL 18 includes this header, which glibc has dropped. */
#include <locale.h>
