"""Buffers on the plane or on the ellipsoid, and the dissolving of polygons.

A run starts in api.py. pieces.py has its options and records, plan.py cuts it up, and report.py
writes its log. solver.py then sends each row by the first of four routes that can take it.

1. A point becomes a circle: in cpu.py, or in launchers.py with kernels.cu. Those two files and
   compiled.py also put each back end's solver together.
2. The outline kernel buffers a whole feature, from WKB to WKB.
   - kernel_buffers.py chooses its rows, and checks its results.
   - outlines.py launches outlines.cu, which draws with offset_curves.cuh.
   - dialects.py finds the rules by which it matches the installed GEOS.
   - local_planes.py gives a small geodesic feature a plane to be drawn on.
3. GEOS buffers a whole feature on the plane, in geos_buffers.py. geos_faults.py corrects what
   GEOS's rules get wrong, in the kernel's results too.
4. The sweep, in sweep.py, buffers a feature in short stretches and unions them. It takes single
   sides, large geodesic buffers, and whatever the other routes cannot do.
   - stretches.py cuts the lines, and offset_curves.py draws round each stretch in NumPy.
   - geodesic_sweep.py does so on the ellipsoid, on the planes of azimuthal_planes.py.
   - scribbles.py handles polygons that cross themselves too often to be mended.

overlays.py has the unions and differences that the routes need, by GEOS or by kernel. Neither can
be interrupted, so tangles.py diverts the features that would take too long to the sweep, and
overlay_limits.py refuses the overlays that would.

A whole layer is dissolved by kernel in dissolving.py, or by GEOS in geos_dissolving.py.
"""

from .api import buffer, circles, dissolve, iter_buffers, iter_circles
from .pieces import Options, Shapes

__all__ = ["Options", "Shapes", "buffer", "circles", "dissolve", "iter_buffers", "iter_circles"]
