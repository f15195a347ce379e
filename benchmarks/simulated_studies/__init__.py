"""Studies whose truth is known, for calibration.py, forecasts.py and looks.py. `settings.py` names them."""
